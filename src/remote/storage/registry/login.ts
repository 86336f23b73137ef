// Answers a registry's challenges: with a password, or with a token from the server that it names.
import * as v from "valibot";
import { type Credentials, credentialsFor, parsed } from "./credentials.js";
import { bodyOf, checkedAddress, exchange, Refusal, refusalOf, type Request } from "./transport.js";

const Token = v.optional(v.pipe(v.string(), v.regex(/^[!-~]*$/)));
const TokenAnswer = v.object({ token: Token, access_token: Token });

export class Login {
  /** The value of the Authorization header, once a challenge has been met. */
  header: string | undefined;
  #credentials: Promise<Credentials> | undefined;
  #renewing: Promise<void> | undefined;
  /** Each token is for all that was asked so far, so that reads and writes do not take turns at getting one. */
  readonly #scopes = new Set<string>();

  constructor(
    private readonly host: string,
    private readonly signal: AbortSignal | undefined,
  ) {}

  /** Requests that were refused together wait for one renewal. */
  async renew(challenge: string, registry: URL, refused: string | undefined): Promise<void> {
    const parameters = new Map<string, string>();
    for (const [, name = "", quoted, bare = ""] of challenge.matchAll(/\b(\w+)=(?:"([^"]*)"|([^\s,]*))/g))
      if (!parameters.has(name.toLowerCase())) parameters.set(name.toLowerCase(), quoted ?? bare);
    for (const scope of parameters.get("scope")?.split(" ") ?? []) this.#scopes.add(scope);
    if (this.header !== refused) return;
    const renewal = async (): Promise<void> => {
      const credentials = await (this.#credentials ??= credentialsFor(this.host, this.signal));
      this.header = /^\s*bearer\s/i.test(challenge)
        ? `Bearer ${credentials.accessToken || (await this.#token(parameters, registry, credentials))}`
        : credentials.basic || undefined;
    };
    await (this.#renewing ??= renewal().finally(() => (this.#renewing = undefined)));
  }

  /** A redirect is not followed, since the request holds the credentials. */
  async #token(challenge: Map<string, string>, registry: URL, { basic, refreshToken }: Credentials): Promise<string> {
    const url = checkedAddress(challenge.get("realm") ?? "", registry, registry);
    const service = challenge.get("service") ?? "";
    let request: Request = { method: "GET", headers: basic ? { authorization: basic } : {} };
    if (refreshToken) {
      const scope = [...this.#scopes].join(" ");
      const form = { grant_type: "refresh_token", refresh_token: refreshToken, client_id: "msbsnap", service, scope };
      const headers = { "content-type": "application/x-www-form-urlencoded" };
      request = { method: "POST", headers, body: Buffer.from(new URLSearchParams(form).toString()) };
    } else {
      if (service) url.searchParams.append("service", service);
      for (const scope of this.#scopes) url.searchParams.append("scope", scope);
    }
    const answer = await exchange(url, request, this.signal);
    if (answer.statusCode !== 200) {
      const refusal = await refusalOf(answer);
      // OAuth's answer to a refresh token that has run out.
      throw refusal.status === 400 ? new Refusal(401) : refusal;
    }
    const tokens = parsed(TokenAnswer, String(await bodyOf(answer)));
    const token = tokens?.token || tokens?.access_token;
    if (!token) throw new Error("its token server gave no token");
    return token;
  }
}
