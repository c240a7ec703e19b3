// Entries hold owners by number, and on another machine the same number may be someone else.
import { UsageError } from "../base/errors.ts";
import { formatCount, printable } from "../base/text.ts";
import { accountId, type AccountKind, accountName } from "../files/accounts.ts";
import { mapAclIds } from "../files/acl.ts";
import type { OwnerNames } from "../format/backup_rules.ts";
import type { Entry } from "../format/entry.ts";
import { KEEP_OWNER, USER } from "./metadata.ts";
import type { RestoreReport } from "./report.ts";

export type OwnerPolicy = "name" | "number" | "none";

const DISAGREEMENTS_SHOWN = 10;

/** A user or group of the snapshot, as this machine sees it. */
interface Account {
  kind: AccountKind;
  id: number;
  name: string;
  /** The number that its name has here. */
  idHere?: number;
  /** If its name is unknown here: who has its number. */
  otherHere?: string;
}

function disagrees({ id, idHere = id, otherHere }: Account): boolean {
  return idHere !== id || otherHere !== undefined;
}

function describe({ kind, id, name, idHere, otherHere }: Account): string {
  const here = idHere === undefined ? `unknown here, where ${id} is ${otherHere}` : `${idHere} here`;
  return printable(`${kind} ${name} is ${id} in the snapshot, but ${here}`);
}

/** Somebody has to choose. `lines` name the users and groups in question. */
export class OwnersDiffer extends UsageError {
  constructor(readonly lines: string[]) {
    super(
      "owners-differ",
      [
        "Nothing was restored, because this machine numbers some owners differently:",
        ...lines.map((line) => `  ${line}`),
        "Choose who gets the files:",
        "  --owners name    the user and group of the same name here",
        "  --owners number  the same numbers, as when you restore a whole system",
        "  --owners none    you",
      ].join("\n"),
    );
  }
}

/** Gives entries the owners that they are to have on this machine. */
export class Owners {
  readonly #accounts = {
    user: new Map<number, Account | undefined>(),
    group: new Map<number, Account | undefined>(),
  };
  readonly #warnedOf = new Set<Account>();

  /** Without a `policy`, numbers count, but root may not restore an owner whose name disagrees. */
  constructor(
    private readonly names: OwnerNames | undefined,
    private readonly policy: OwnerPolicy | undefined,
    private readonly report: RestoreReport,
  ) {
    if (policy !== "name" || names) return;
    throw new UsageError(
      "no-owner-names",
      "This snapshot does not record the names of its owners. Use --owners number or --owners none.",
    );
  }

  /** For each entry that is planned. It fails if the user has to choose a policy. */
  admit(entry: Entry): Entry {
    if (this.policy === "none") return this.apply(entry);
    if (this.policy === "number" || !this.names || (!this.policy && USER !== 0)) return entry;
    let lacksOwner = false;
    const mapped = this.#map(entry, (kind, id) => {
      const account = this.#account(kind, id);
      if (!this.policy && account && disagrees(account)) throw this.#disagreement(account);
      if (this.policy && account && account.idHere === undefined) this.#warnOfUnknown(account);
      lacksOwner ||= account?.otherHere !== undefined;
      return this.#idFor(kind, id);
    });
    if (lacksOwner) this.report.counts.incomplete++;
    return mapped;
  }

  apply(entry: Entry): Entry {
    return this.#map(entry, (kind, id) => this.#idFor(kind, id));
  }

  #idFor(kind: AccountKind, id: number): number {
    if (this.policy !== "name") return this.policy === "none" ? KEEP_OWNER : id;
    const account = this.#account(kind, id);
    return account?.otherHere === undefined ? account?.idHere ?? id : KEEP_OWNER;
  }

  #map(entry: Entry, map: (kind: AccountKind, id: number) => number): Entry {
    const [uid, gid] = [map("user", entry.uid), map("group", entry.gid)];
    if (!entry.attributes) return uid === entry.uid && gid === entry.gid ? entry : { ...entry, uid, gid };
    const attributes = mapAclIds(entry.attributes, (kind, id) => {
      const mapped = map(kind, id);
      return mapped === KEEP_OWNER ? undefined : mapped;
    });
    return { ...entry, uid, gid, attributes };
  }

  /** Undefined for a number that had no name. */
  #account(kind: AccountKind, id: number): Account | undefined {
    return this.#accounts[kind].getOrInsertComputed(id, () => {
      const name = this.names?.[`${kind}s`][id];
      if (name === undefined) return undefined;
      const idHere = accountId(kind, name);
      return { kind, id, name, idHere, otherHere: idHere === undefined ? accountName(kind, id) : undefined };
    });
  }

  #warnOfUnknown(account: Account): void {
    if (this.#warnedOf.has(account)) return;
    this.#warnedOf.add(account);
    const { kind, id, name, otherHere } = account;
    const outcome = otherHere === undefined
      ? `Its files keep the number ${id}, which nobody has here.`
      : `Its number ${id} belongs to ${otherHere}, so its files are restored without that ${kind}. ` +
        `Create the ${kind}, and restore again.`;
    this.report.warn(`This machine has no ${kind} ${name}. ${outcome}`);
  }

  #disagreement(first: Account): OwnersDiffer {
    const others = (["user", "group"] as const)
      .flatMap((kind) => Object.keys(this.names![`${kind}s`]).flatMap((id) => this.#account(kind, +id) ?? []))
      .filter((account) => account !== first && disagrees(account));
    const lines = [first, ...others].slice(0, DISAGREEMENTS_SHOWN).map(describe);
    if (others.length >= lines.length) {
      lines.push(`and ${formatCount(others.length + 1 - lines.length)} more`);
    }
    return new OwnersDiffer(lines);
  }
}
