// Entries name their owners by number, and a number may mean someone else on another machine. So a snapshot also
// records the names of the numbers that occur in it.
import { type AccountKind, accountName } from "../files/accounts.ts";
import { mapAclIds } from "../files/acl.ts";
import type { OwnerNames } from "../format/backup_rules.ts";
import type { Entry } from "../format/entry.ts";

export interface OwnerIds {
  uids: number[];
  gids: number[];
}

/** Every command loads every snapshot, so no more names of one kind are recorded. */
const MAX_NAMES = 50_000;

function namesOf(kind: AccountKind, ids: ReadonlySet<number>): Record<string, string> {
  const named = ids.values().map((id) => [id, accountName(kind, id)]).filter(([, name]) => name);
  return Object.fromEntries(named.take(MAX_NAMES));
}

/** The users and groups that own something in a tree, or stand in one of its ACLs. */
export class SeenOwners {
  readonly #uids = new Set<number>();
  readonly #gids = new Set<number>();

  add({ uid, gid, attributes }: Entry): void {
    this.#uids.add(uid);
    this.#gids.add(gid);
    if (attributes?.length) {
      mapAclIds(attributes, (kind, id) => void (kind === "user" ? this.#uids : this.#gids).add(id));
    }
  }

  addAll({ uids, gids }: OwnerIds): void {
    for (const uid of uids) this.#uids.add(uid);
    for (const gid of gids) this.#gids.add(gid);
  }

  ids(): OwnerIds {
    return { uids: [...this.#uids], gids: [...this.#gids] };
  }

  /** Returns their names on this machine. Undefined if it knows none. */
  names(): OwnerNames | undefined {
    const [users, groups] = [namesOf("user", this.#uids), namesOf("group", this.#gids)];
    return Object.keys({ ...users, ...groups }).length > 0 ? { users, groups } : undefined;
  }
}
