// A setup script is code execution, so a request has to come from this machine, this page and the token's holder.
import type { Context, MiddlewareHandler } from "hono";
import { secureHeaders } from "hono/secure-headers";
import { RequestError } from "./errors.js";
import type { Tokens } from "./tokens.js";

/** Any port, since a tunnel may forward another. A page can rebind its own name to loopback, but never these. */
const LOOPBACK_HOST = /^(127\.0\.0\.1|localhost|\[::1\])(:\d+)?$/i;

export const ownPageOnly: MiddlewareHandler = (c, next) => {
  const { host = "", origin } = c.req.header();
  if (!LOOPBACK_HOST.test(host))
    throw new RequestError(403, "forbidden_host", "The Host is not a loopback name", "Use 127.0.0.1 or localhost.");
  if (origin !== undefined && origin !== `http://${host}`)
    throw new RequestError(403, "forbidden_origin", "The request comes from another site", "Use the dashboard.");
  return next();
};

/** Hono's own bearer middleware answers in another form, and with 400 for some wrong tokens. */
export function holdersOnly(tokens: Tokens): MiddlewareHandler {
  return (c, next) => (tokens.accepts(bearerOf(c)) ? next() : refuseToken(c));
}

export function bearerOf(c: Context): string {
  return /^Bearer +(.*)$/i.exec(c.req.header("Authorization") ?? "")?.[1] ?? "";
}

export function refuseToken(c: Context): never {
  c.header("WWW-Authenticate", "Bearer");
  const hint = "Send the one that `msbsnap serve` printed last, or MSBSNAP_TOKEN, as `Authorization: Bearer TOKEN`.";
  throw new RequestError(401, "unauthorized", "The token is missing or wrong", hint);
}

export const strictHeaders: MiddlewareHandler = secureHeaders({
  contentSecurityPolicy: {
    defaultSrc: ["'none'"],
    scriptSrc: ["'self'"],
    styleSrc: ["'self'"],
    imgSrc: ["'self'"],
    connectSrc: ["'self'"],
    baseUri: ["'none'"],
    formAction: ["'none'"],
    frameAncestors: ["'none'"],
    requireTrustedTypesFor: ["'script'"],
    trustedTypes: ["'none'"],
  },
  referrerPolicy: "no-referrer",
  strictTransportSecurity: false,
  xFrameOptions: "DENY",
});
