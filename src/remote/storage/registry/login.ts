// Answers a registry's challenges: with a password, or with a token from the server that it names.
import * as v from "valibot";
import { type Credentials, credentialsFor, parsed } from "./credentials.js";
import { bodyOf, checkedAddress, exchange, isRead, Refusal, refusalOf, type Request } from "./transport.js";

const Token = v.optional(v.pipe(v.string(), v.regex(/^[!-~]*$/)));
/** How long a token lasts if its server does not say, and at least. */
const TOKEN_SECONDS = 60;
/** The part of its life for which a token is used, so that it does not run out on the way. */
const TOKEN_USE = 0.8;
const TokenAnswer = v.object({ token: Token, access_token: Token, expires_in: v.fallback(v.number(), TOKEN_SECONDS) });

type Challenge = ReadonlyMap<string, string>;

export class Login {
  /** The value of the Authorization header, once a challenge has been met. */
  header: string | undefined;
  #credentials: Promise<Credentials> | undefined;
  #renewing: Promise<void> | undefined;
  /** What the token in `header` was got with. */
  #grant: { challenge: Challenge; scopes: readonly string[]; untilMs: number } | undefined;

  constructor(
    private readonly host: string,
    private readonly repository: string,
    private readonly signal: AbortSignal | undefined,
  ) {}

  /** Replaces a token that is too old or too narrow for `request`, since not every registry would challenge it. */
  async prepare(request: Request, registry: URL): Promise<void> {
    const scope = this.#scopeOf(request);
    const serves = (): boolean =>
      !this.#grant || (this.#grant.scopes.includes(scope) && Date.now() < this.#grant.untilMs);
    while (!serves() && this.#renewing) await this.#renewing.catch(() => {});
    if (!serves()) await this.#renew(this.#grant?.challenge, [scope], registry);
  }

  /** Requests that were refused together wait for one renewal. */
  async meet(header: string, request: Request, registry: URL, refused: string | undefined): Promise<void> {
    if (this.header !== refused) return;
    const challenge = bearerChallenge(header);
    const scopes = [...(challenge?.get("scope")?.match(/\S+/g) ?? []), this.#scopeOf(request)];
    await (this.#renewing ?? this.#renew(challenge, scopes, registry));
  }

  #scopeOf(request: Request): string {
    return `repository:${this.repository}:${isRead(request) ? "pull" : "pull,push"}`;
  }

  /** Each token is also for all that the last one was, so that reads and writes do not take turns at getting one. */
  #renew(challenge: Challenge | undefined, needed: readonly string[], registry: URL): Promise<void> {
    const renewal = async (): Promise<void> => {
      const credentials = await (this.#credentials ??= credentialsFor(this.host, this.signal));
      if (!challenge || credentials.accessToken) {
        this.header = challenge ? `Bearer ${credentials.accessToken}` : credentials.basic || undefined;
        this.#grant = undefined;
        return;
      }
      const scopes = [...new Set([...(this.#grant?.scopes ?? []), ...needed])];
      const { token, seconds } = await this.#token(challenge, scopes, registry, credentials);
      this.header = `Bearer ${token}`;
      this.#grant = { challenge, scopes, untilMs: Date.now() + seconds * 1000 * TOKEN_USE };
    };
    return (this.#renewing = renewal().finally(() => (this.#renewing = undefined)));
  }

  /** A redirect is not followed, since the request holds the credentials. */
  async #token(
    challenge: Challenge,
    scopes: readonly string[],
    registry: URL,
    { basic, refreshToken }: Credentials,
  ): Promise<{ token: string; seconds: number }> {
    const url = checkedAddress(challenge.get("realm") ?? "", registry, registry);
    const service = challenge.get("service") ?? "";
    let request: Request = { method: "GET", headers: basic ? { authorization: basic } : {} };
    if (refreshToken) {
      const scope = scopes.join(" ");
      const form = { grant_type: "refresh_token", refresh_token: refreshToken, client_id: "msbsnap", service, scope };
      const headers = { "content-type": "application/x-www-form-urlencoded" };
      request = { method: "POST", headers, body: Buffer.from(new URLSearchParams(form).toString()) };
    } else {
      if (service) url.searchParams.append("service", service);
      for (const scope of scopes) url.searchParams.append("scope", scope);
    }
    const answer = await exchange(url, request, this.signal);
    if (answer.statusCode !== 200) {
      const refusal = await refusalOf(answer);
      // OAuth's answer to a refresh token that has run out.
      throw refusal.status === 400 ? new Refusal(401) : refusal;
    }
    const tokens = parsed(TokenAnswer, String(await bodyOf(answer)));
    const token = tokens?.token || tokens?.access_token;
    if (!tokens || !token) throw new Error("its token server gave no token");
    return { token, seconds: Math.max(tokens.expires_in, TOKEN_SECONDS) };
  }
}

/** Its parameters. The header may offer other schemes before it. */
function bearerChallenge(header: string): Challenge | undefined {
  const text = /(?:^|,)\s*bearer\s(.*)/i.exec(header)?.[1];
  if (text === undefined) return undefined;
  const parameters = new Map<string, string>();
  for (const [, name = "", quoted, bare = ""] of text.matchAll(/\b(\w+)=(?:"([^"]*)"|([^\s,]*))/g))
    if (!parameters.has(name.toLowerCase())) parameters.set(name.toLowerCase(), quoted ?? bare);
  return parameters;
}
