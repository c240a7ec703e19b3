import { NetworkFailure } from "../net/pacing.ts";
import { isBusy, isRefusal, type Meanings } from "../net/refusal.ts";

/** Some servers report a full disk or a quota with a status that otherwise asks for patience. */
const FULL = /\b507\b|QuotaExceeded|StorageFull|InsufficientCapacity|storage cap exceeded/i;

export function isTransient(error: unknown): boolean {
  return error instanceof NetworkFailure ||
    isRefusal(
      error,
      // The body did not arrive as it was sent.
      ...["BadDigest", "XAmzContentSHA256Mismatch", "IncompleteBody", "RequestTimeout"],
      // Another request is at work on the same name.
      ...["ConditionalRequestConflict", "OperationAborted"],
    ) ||
    (isBusy(error) && !FULL.test(error.message) && error.code !== "GlacierExpeditedRetrievalNotAvailable");
}

export const MEANINGS: Meanings = [
  [
    /NoSuchBucket/,
    "store-failed",
    "The bucket does not exist. Create it, or check its name and AWS_ENDPOINT_URL.",
  ],
  [/NoSuchKey/, "not-found", ""],
  [/InvalidObjectState/, "offline", "It is in the Archive tier, and must be rehydrated first."],
  [FULL, "store-full", "The store is full. Raise its quota or give it more room, or forget and prune."],
  [/InvalidStorageClass/, "no-archive-tier", "This bucket lacks that storage class. Use --tier hot."],
  [
    /GlacierExpedited/,
    "store-failed",
    "AWS has no room for an expedited restore now. Use --priority standard.",
  ],
  [/object ?lock|WORM/i, "immutable", "The bucket's object lock forbids it."],
  [/RequestTimeTooSkewed/, "credentials", "Check this machine's clock."],
  [/ExpiredToken|TokenRefreshRequired/, "credentials", "The session has expired. Sign in again."],
  [
    /SignatureDoesNotMatch|InvalidAccessKeyId|InvalidToken|InvalidSecurity|\b401\b/,
    "credentials",
    "Check that the access key and its secret are right, and are for this server.",
  ],
  [
    /AuthorizationHeaderMalformed|Redirect|LocationConstraint|\b30\d\b/,
    "store-failed",
    "Check AWS_REGION and AWS_ENDPOINT_URL.",
  ],
  [/\b403\b/, "denied", "Check that the key's policy and the bucket's allow this."],
];
