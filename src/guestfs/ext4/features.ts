/** The features that this reader knows, by the superblock field that holds them. */
export const COMPATIBLE = {
  journal: 0x4,
  xattrs: 0x8,
  resizeInode: 0x10,
  directoryIndex: 0x20,
  twoBackups: 0x200,
  fastCommit: 0x400,
  stableInodes: 0x800,
  orphanFile: 0x1000,
};
export const INCOMPATIBLE = {
  fileTypes: 0x2,
  needsRecovery: 0x4,
  metaGroups: 0x10,
  extents: 0x40,
  wide: 0x80,
  flexibleGroups: 0x200,
  checksumSeed: 0x2000,
  largeDirectories: 0x4000,
  inlineData: 0x8000,
};
export const READ_ONLY_COMPATIBLE = {
  sparseBackups: 0x1,
  largeFiles: 0x2,
  hugeFiles: 0x8,
  manySubdirectories: 0x20,
  largeInodes: 0x40,
  quota: 0x100,
  checksums: 0x400,
  projects: 0x2000,
  orphansPresent: 0x10000,
};
export const JOURNAL = { revoke: 0x1, wide: 0x2, checksums: 0x10 };

type Bits = Readonly<Record<string, number>>;

/** For each field, the bits that are known, and words for the others with the name that e2fsprogs gives them. */
const FIELDS = {
  compatible: [COMPATIBLE, { "preallocated directories (dir_prealloc)": 0x1, "AFS inodes (imagic_inodes)": 0x2 }],
  incompatible: [
    INCOMPATIBLE,
    {
      "compression (compression)": 0x1,
      "the layout of an external journal (journal_dev)": 0x8,
      "multiple-mount protection (mmp)": 0x100,
      "attributes in inodes of their own (ea_inode)": 0x400,
      "data in directory entries (dirdata)": 0x1000,
      "encryption (encrypt)": 0x10000,
      "case folding (casefold)": 0x20000,
    },
  ],
  readOnly: [
    READ_ONLY_COMPATIBLE,
    {
      "the older group checksums (uninit_bg)": 0x10,
      "clusters of blocks (bigalloc)": 0x200,
      "the read-only mark (read-only)": 0x1000,
      "shared blocks (shared_blocks)": 0x4000,
      "authenticated files (verity)": 0x8000,
    },
  ],
  journal: [
    JOURNAL,
    {
      "asynchronous commits (journal_async_commit)": 0x4,
      "the older checksums (journal_checksum_v2)": 0x8,
      "fast commits (fast_commit)": 0x20,
    },
  ],
  journalReadOnly: [{}, {}],
} satisfies Record<string, [known: Bits, others: Bits]>;

/** In words, the features among `bits` that this reader does not know. */
export function unknownFeatures(field: keyof typeof FIELDS, bits: number): string[] {
  const [known, others]: [Bits, Bits] = FIELDS[field];
  const unnamed = Object.values({ ...known, ...others }).reduce((rest, bit) => rest & ~bit, bits) >>> 0;
  const named = Object.entries(others).flatMap(([words, bit]) => (bits & bit ? words : []));
  return unnamed === 0 ? named : [...named, `a newer feature (0x${unnamed.toString(16)})`];
}
