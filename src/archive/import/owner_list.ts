// The names of users and groups, as another program has recorded them beside each file.
import type { AccountKind } from "../../files/accounts.ts";
import type { OwnerNames } from "../../format/backup_rules.ts";

/** Keep a snapshot small, whatever the input says. */
const MAX_NAMES = 10_000;
const MAX_NAME_LENGTH = 256;

export class OwnerList {
  readonly #names = { user: new Map<number, string>(), group: new Map<number, string>() };

  add(
    { uid = 0, gid = 0, user, group }: { uid?: number; gid?: number; user?: string; group?: string },
  ): void {
    this.#add("user", uid, user);
    this.#add("group", gid, group);
  }

  addAll({ users, groups }: OwnerNames): void {
    for (const [id, name] of Object.entries(users)) this.#add("user", Number(id), name);
    for (const [id, name] of Object.entries(groups)) this.#add("group", Number(id), name);
  }

  idOf(kind: AccountKind, name: string): number | undefined {
    return this.#names[kind].entries().find(([, known]) => known === name)?.[0];
  }

  names(): OwnerNames {
    return { users: Object.fromEntries(this.#names.user), groups: Object.fromEntries(this.#names.group) };
  }

  #add(kind: AccountKind, id: number, name: string | undefined): void {
    const names = this.#names[kind];
    if (name && name.length <= MAX_NAME_LENGTH && names.size < MAX_NAMES) names.set(id, name);
  }
}
