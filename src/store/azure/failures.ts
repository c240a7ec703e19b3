import { NetworkFailure } from "../net/pacing.ts";
import { isBusy, isRefusal, type Meanings } from "../net/refusal.ts";

export function isTransient(error: unknown): boolean {
  return error instanceof NetworkFailure ||
    isRefusal(error, "Md5Mismatch", "ContainerBeingDeleted", "RequestBodyIncomplete") ||
    isBusy(error);
}

const NO_ARCHIVE_TIER =
  "This account lacks that tier. If it has no Archive tier, as with zone-redundant storage, use --tier cold. " +
  "A premium account has no tiers, and cannot hold a repository.";
const IMMUTABLE = "The container's immutability policy or legal hold forbids it.";

export const MEANINGS: Meanings = [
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
