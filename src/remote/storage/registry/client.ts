// Requests to one repository, with its login. Only the registry's own origin ever sees that, and not after a redirect.
import { hasCode } from "../../../errors.js";
import { DOCKER_HUB } from "./credentials.js";
import { Login } from "./login.js";
import { type Answer, checkedAddress, exchange, isLoopback, isRead, refusalOf, type Request } from "./transport.js";

const MOST_REDIRECTS = 5;
/** A token that another request was already getting may lack what this one needs. */
const MOST_CHALLENGES = 2;

export class RegistryClient {
  readonly #base: URL;
  readonly #login: Login;

  constructor(
    host: string,
    repository: string,
    private readonly signal: AbortSignal | undefined,
  ) {
    this.#base = new URL(`https://${DOCKER_HUB.has(host) ? "registry-1.docker.io" : host}/v2/${repository}/`);
    this.#login = new Login(host, repository, signal);
  }

  /** The whole form of an address that `answer` gave. */
  resolve(address: string, answer: Answer): string {
    return checkedAddress(address, answer.from, this.#base).href;
  }

  /** `address` is relative to the repository. Rejects with a Refusal unless the status is a success or is `allowed`. */
  async send(address: string, request: Request, allowed: readonly number[] = []): Promise<Answer> {
    let answer = await this.#withLogin(address, request);
    for (let count = 0; count < MOST_REDIRECTS && isRedirect(answer, request); count++) {
      answer.resume();
      const next = checkedAddress(answer.headers.location ?? "", answer.from, this.#base);
      const isOwn = count === 0 && answer.from.origin === this.#base.origin && next.origin === this.#base.origin;
      answer = await exchange(next, isOwn ? this.#signed(request) : request, this.signal);
    }
    const status = answer.statusCode;
    if ((status >= 200 && status < 300) || allowed.includes(status)) return answer;
    throw await refusalOf(answer);
  }

  async #withLogin(address: string, request: Request): Promise<Answer> {
    for (let challenges = 0; ;) {
      const url = checkedAddress(address, this.#base, this.#base);
      const isOwn = url.origin === this.#base.origin;
      if (isOwn) await this.#login.prepare(request, this.#base);
      const sent = this.#login.header;
      const answer = await exchange(url, isOwn ? this.#signed(request) : request, this.signal).catch((error: unknown) =>
        isOwn && url.protocol === "https:" && isLoopback(url) && hasCode(error, "EPROTO")
          ? null
          : Promise.reject(error),
      );
      if (!answer) {
        // A registry on this machine that speaks no TLS.
        this.#base.protocol = "http:";
        continue;
      }
      const challenge = answer.statusCode === 401 && isOwn && answer.headers["www-authenticate"];
      if (!challenge || challenges++ === MOST_CHALLENGES) return answer;
      answer.resume();
      await this.#login.meet(challenge, request, this.#base, sent);
    }
  }

  #signed(request: Request): Request {
    const authorization = this.#login.header;
    return authorization ? { ...request, headers: { ...request.headers, authorization } } : request;
  }
}

function isRedirect({ statusCode, headers }: Answer, request: Request): boolean {
  const statuses = isRead(request) ? [301, 302, 303, 307, 308] : [307, 308];
  return statuses.includes(statusCode) && headers.location !== undefined;
}
