// Requests to one repository, with its login. Only the registry's own origin ever sees that, and not after a redirect.
import { hasCode } from "../../../errors.js";
import { DOCKER_HUB } from "./credentials.js";
import { Login } from "./login.js";
import { type Answer, checkedAddress, exchange, isLoopback, refusalOf, type Request } from "./transport.js";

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
    this.#base = new URL(`https://${host === DOCKER_HUB ? "registry-1.docker.io" : host}/v2/${repository}/`);
    this.#login = new Login(host, signal);
  }

  /** `address` is relative to the repository. Rejects with a Refusal unless the status is a success or is `allowed`. */
  async send(address: string, request: Request, allowed: readonly number[] = []): Promise<Answer> {
    let { url, answer } = await this.#withLogin(address, request);
    for (let count = 0; count < MOST_REDIRECTS && isRedirect(answer, request); count++) {
      answer.resume();
      const next = checkedAddress(answer.headers.location ?? "", url, this.#base);
      const isOwn = count === 0 && url.origin === this.#base.origin && next.origin === url.origin;
      answer = await exchange(next, isOwn ? this.#signed(request) : request, this.signal);
      url = next;
    }
    const status = answer.statusCode;
    if ((status >= 200 && status < 300) || allowed.includes(status)) return answer;
    throw await refusalOf(answer);
  }

  async #withLogin(address: string, request: Request): Promise<{ url: URL; answer: Answer }> {
    for (let challenges = 0; ;) {
      const url = checkedAddress(address, this.#base, this.#base);
      const isOwn = url.origin === this.#base.origin;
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
      if (!challenge || challenges++ === MOST_CHALLENGES) return { url, answer };
      answer.resume();
      await this.#login.renew(challenge, this.#base, sent);
    }
  }

  #signed(request: Request): Request {
    const authorization = this.#login.header;
    return authorization ? { ...request, headers: { ...request.headers, authorization } } : request;
  }
}

function isRedirect({ statusCode, headers }: Answer, { method }: Request): boolean {
  const statuses = method === "GET" || method === "HEAD" ? [301, 302, 303, 307, 308] : [307, 308];
  return statuses.includes(statusCode) && headers.location !== undefined;
}
