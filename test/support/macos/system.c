// macOS's system calls on top of Linux, as Apple's manuals give them and with APFS's reported habits.
// Each call of interest adds a line to the file $CALL_LOG.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MAC_SEEK_HOLE = 3, MAC_SEEK_DATA = 4, MAC_AT_FDCWD = -2, F_PUNCHHOLE = 99, RENAME_SWAP = 2, BLOCK = 4096 };
struct punch { uint32_t flags, reserved; off_t offset, length; };

static int fail(int code) { return errno = code, -1; }

static void record(const char *call, int fd) {
  struct stat file = {0};
  fstat(fd, &file);
  int log = open(getenv("CALL_LOG"), O_WRONLY | O_CREAT | O_APPEND, 0666);
  dprintf(log, "%s %lu\n", call, file.st_ino);
  close(log);
}

// A search for a hole fails where only data is left, and a search for data skips the run that it starts in.
off_t lseek(int fd, off_t at, int whence) {
  if (whence < MAC_SEEK_HOLE) return syscall(SYS_lseek, fd, at, whence);
  struct stat file;
  fstat(fd, &file);
  off_t hole = syscall(SYS_lseek, fd, at, SEEK_HOLE);
  if (hole < 0 || hole >= file.st_size) return fail(ENXIO);
  return whence == MAC_SEEK_HOLE ? hole : syscall(SYS_lseek, fd, hole, SEEK_DATA);
}

int fcntl(int fd, int command, ...) {
  va_list rest;
  va_start(rest, command);
  struct punch *hole = va_arg(rest, struct punch *);
  va_end(rest);
  if (command != F_PUNCHHOLE) return syscall(SYS_fcntl, fd, command, hole);
  if (getenv("NOT_APFS")) return fail(ENOTSUP);
  if (hole->flags || hole->reserved || hole->offset % BLOCK || hole->length % BLOCK) return fail(EINVAL);
  record("punch", fd);
  return syscall(SYS_fallocate, fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, hole->offset, hole->length);
}

// Writing past a hole fills it.
ssize_t pwrite64(int fd, const void *bytes, size_t count, off_t at) {
  if (at > 0) syscall(SYS_fallocate, fd, FALLOC_FL_KEEP_SIZE, 0L, at);
  return syscall(SYS_pwrite64, fd, bytes, count, at);
}

int fclonefileat(int source, int folder, const char *path, uint32_t flags) {
  if (getenv("NOT_APFS")) return fail(ENOTSUP);
  if (folder != MAC_AT_FDCWD || flags > 7) return fail(EINVAL);
  struct stat file;
  fstat(source, &file);
  int clone = open(path, O_WRONLY | O_CREAT | O_EXCL, file.st_mode & 0777);
  if (clone < 0) return -1;
  for (off_t at = 0; at < file.st_size;)
    if (copy_file_range(source, &at, clone, NULL, file.st_size - at, 0) <= 0) abort();
  record("clone", clone);
  return close(clone);
}

int renamex_np(const char *a, const char *b, unsigned flags) {
  if (flags != RENAME_SWAP) return fail(EINVAL);
  if (getenv("NOT_APFS")) return fail(ENOTSUP);
  record("swap", -1);
  return renameat2(AT_FDCWD, a, AT_FDCWD, b, RENAME_EXCHANGE);
}

// On macOS, libuv makes each of these an F_FULLFSYNC.
int fsync(int fd) { return record("flush", fd), syscall(SYS_fsync, fd); }
int fdatasync(int fd) { return fsync(fd); }
