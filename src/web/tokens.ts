import { hash, randomBytes, timingSafeEqual } from "node:crypto";
import { ConfigError } from "../sdk/index.js";
import { TOKEN_FORM } from "./contract.js";

/**
 * A browser keeps every link that it opens in its history. So a link has a token of its own, which stops working when
 * a page trades it for the lasting one.
 */
export class Tokens {
  readonly lasting: string;
  /** Null when the lasting token is the user's own, which the page asks for. */
  linked: string | null;

  constructor(readonly onNewLink: () => void) {
    const chosen = chosenToken();
    this.lasting = chosen ?? randomToken();
    this.linked = chosen ? null : randomToken();
  }

  accepts(given: string): boolean {
    return isSame(given, this.lasting) || isSame(given, this.linked);
  }

  /** Gives the lasting token, or null for a wrong one. */
  trade(given: string): string | null {
    if (!this.accepts(given)) return null;
    if (isSame(given, this.linked)) {
      this.linked = randomToken();
      this.onNewLink();
    }
    return this.lasting;
  }
}

function isSame(given: string, token: string | null): boolean {
  return token !== null && timingSafeEqual(hash("sha256", given, "buffer"), hash("sha256", token, "buffer"));
}

function randomToken(): string {
  return randomBytes(32).toString("base64url");
}

function chosenToken(): string | undefined {
  const token = process.env.MSBSNAP_TOKEN?.trim();
  if (!token) return undefined;
  if (TOKEN_FORM.test(token)) return token;
  throw new ConfigError(
    "MSBSNAP_TOKEN cannot be sent as a bearer token",
    "Use only ASCII letters, digits and ._~+/- or unset it to get a random one.",
  );
}
