import { NetworkFailure } from "../net/pacing.ts";
import { StoreError, type StoreErrorCode } from "../store.ts";

/** A reply with an error status. Unlike the SDK's errors, it holds no part of the request. */
export class Refusal extends Error {
  /** Azure's name for the error, or "" from a server that is not Azure. */
  readonly code: string;
  readonly retryAfterMs: number;

  constructor(readonly status: number, headers: Record<string, string>, body: string) {
    const element = (name: string): string => new RegExp(`<${name}>([^<\\n]{0,300})`).exec(body)?.[1] ?? "";
    const code = headers["x-ms-error-code"] ?? element("Code");
    // Other details of a failed sign-in quote the signature.
    const expiry = /^(Request date header|Signature not valid|Signed expiry).*/.exec(
      element("AuthenticationErrorDetail"),
    );
    const words = expiry?.[0] ?? element("Message").replace(/\.( Make sure .*)?\s*$/, "");
    const name = [status, code, element("HeaderName")].filter(Boolean).join(" ");
    super(words ? `${words} (${name})` : `the server answered ${name}`);
    this.code = code;
    const retryAfter = headers["retry-after"];
    this.retryAfterMs = Number(retryAfter) * 1000 || Date.parse(retryAfter) - Date.now() || 0;
  }
}

export function isRefusal(error: unknown, ...codes: string[]): error is Refusal {
  return error instanceof Refusal && codes.includes(error.code);
}

/** For `catch`: these refusals give `undefined`. */
export function ignoring(...codes: string[]): (error: unknown) => undefined {
  return (error) => {
    if (!isRefusal(error, ...codes)) throw error;
  };
}

export function isTransient(error: unknown): error is NetworkFailure | Refusal {
  return error instanceof NetworkFailure ||
    isRefusal(error, "Md5Mismatch", "ContainerBeingDeleted", "RequestBodyIncomplete") ||
    (error instanceof Refusal && [408, 429, 500, 502, 503, 504].includes(error.status));
}

const NO_ARCHIVE_TIER =
  "This account lacks that tier. Where Archive is missing, as in a zone-redundant account, use --tier cold. " +
  "A premium account has no tiers, and cannot hold a repository.";
const IMMUTABLE = "The container's immutability policy or legal hold forbids it.";

/** The first pattern to match a refusal's message says what it means. */
const MEANINGS: [RegExp, StoreErrorCode, string][] = [
  [/404 ContainerNotFound/, "store-failed", "Create the container, or check its name."],
  [/404 (BlobNotFound|CannotVerifyCopySource)/, "not-found", ""],
  [
    /409 Blob(Archived|BeingRehydrated)/,
    "offline",
    "It is in the Archive tier, and must be rehydrated first.",
  ],
  [/AccessTierNotSupported|InvalidHeaderValue x-ms-access-tier/, "no-archive-tier", NO_ARCHIVE_TIER],
  [/BlobImmutableDueTo/, "immutable", IMMUTABLE],
  [
    /KeyBasedAuthenticationNotPermitted/,
    "credentials",
    "This account does not accept its keys, or a SAS made with one. Remove the key or SAS from the environment " +
    'and sign in, as with `az login` and --auth cli. Or turn on "Allow storage account key access".',
  ],
  [
    /AuthorizationSourceIPMismatch/,
    "denied",
    "The SAS is limited to other IP addresses. Make one that allows this machine's public address, or its proxy's.",
  ],
  [
    /AccountIsDisabled/,
    "denied",
    "The storage account is disabled, often because its subscription has expired or is unpaid. Reactivate the " +
    "subscription in the Azure portal soon: Azure deletes the data of one that stays disabled.",
  ],
  [/Request date header/, "credentials", "Check this machine's clock."],
  [
    /failed to authenticate|\b401\b|AuthenticationFailed|InvalidAuthenticationInfo/,
    "credentials",
    "Check that the key, SAS or sign-in is for this account and has not expired.",
  ],
  [/403 AuthorizationFailure/, "denied", "Check the account's firewall, and what the SAS allows."],
  [
    /\b403\b/,
    "denied",
    "A sign-in needs the role Storage Blob Data Contributor, and a SAS the permissions racwdl.",
  ],
];

/** `action` completes "Cannot …". */
export function explainRefusal(action: string, refusal: Refusal): StoreError {
  const [, code, advice] = MEANINGS.find(([pattern]) => pattern.test(refusal.message)) ??
    [undefined, "store-failed", ""];
  return new StoreError(code, `Cannot ${action}: ${refusal.message}. ${advice}`.trim());
}

/** Makes words from a server or a library fit to print. */
export function redact(text: string, secrets: Iterable<string>): string {
  for (const secret of secrets) text = text.replaceAll(secret, "…");
  return text.replace(/\bsig=[^&\s]+/gi, "sig=…").replace(/\/\/[^/\s]*@/g, "//").replace(/\p{Cc}+/gu, " ");
}
