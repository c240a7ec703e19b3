import { archiveBackup } from "../../src/api/archive.ts";
import { encodeEntry } from "../../src/format/entry.ts";
import { listSnapshots } from "../../src/repository/snapshots.ts";
import { rootVisit } from "../../src/repository/tree/tree_reader.ts";
import { shell } from "../support/sandbox.ts";
import { seededBytes } from "../support/trees.ts";

/** One of everything that a folder can hold. It takes root, setfacl and setfattr. */
export function writeEverything(box) {
  box.write({
    "large": seededBytes(9 << 20),
    "just small": seededBytes((1 << 20) - 1, 2),
    "empty": "",
    "empty folder": null,
    "a/b": "b",
    "a-b": "sorts between a and a/b",
    'quote " and \\ and \n and é and \u{1f600} and \u200b': "odd",
    [`${"long ".repeat(40)}/${"name ".repeat(40)}`]: "long",
    "link": { link: "target ".repeat(30) },
    "z/first": "linked",
  });
  shell(
    `cd "$1"; ln z/first a/second; ln large z/large; echo bytes > $'bad\\xff\\xfe'; mkfifo fifo
     mknod block b 259 70000; mknod character c 1 3; chown 3000000:4000000 empty; chmod 6751 a-b; chmod 1777 a
     setfacl -m u:1234:rw,g:daemon:r a/b; setfacl -dm u:daemon:rx z
     setfattr -n 'user.b=%' -v 0x00ff0a a-b; setfattr -n user.a a-b
     touch -d '1960-01-01 00:00:00.25' empty`,
    box.source,
  );
}

export const archiveFolder = (box, request = {}) =>
  box.call(archiveBackup, { operands: [box.source], ...request });

export const snapshotsIn = (box) =>
  box.open(async (repository) => (await listSnapshots(repository)).snapshots);

/** A snapshot's entries by path. */
export function entriesOf(box, { root }) {
  return box.open(async (repository) => {
    const visits = await Array.fromAsync((await repository.view()).trees.walk(rootVisit(root)));
    return Object.fromEntries(visits.flat().map(({ path, entry }) => [path, JSON.parse(encodeEntry(entry))]));
  });
}
