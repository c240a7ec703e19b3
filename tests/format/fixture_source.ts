// The trees of the snapshots in tests/fixtures. None may change: later versions must restore them.
import { shell } from "../support/sandbox.ts";
import { seededBytes } from "../support/trees.ts";

export function buildFirst(root) {
  const lines = Array.from({ length: 5000 }, (_, at) => `${at}`.padEnd(1023, " line") + "\n");
  Deno.writeTextFileSync(`${root}/log.txt`, lines.join(""));
  shell(
    String.raw`cd "$1"; umask 022; chmod 644 log.txt; mkdir -p docs/empty
    echo first > docs/note.txt; echo gone > deleted; : > nothing; echo linked > a; ln a docs/b; ln -s docs/note.txt link
    echo 1 > $'caf\xc3\xa9'; echo 2 > $'cafe\xcc\x81'; echo 3 > $'new\nline\\'; echo 4 > $'\xfe\xff'
    truncate -s 2M sparse; echo middle >> sparse; truncate -s 4M sparse
    echo tagged > tagged; setfattr -n user.colour -v 0x00ff tagged; chmod 751 tagged; chmod 700 docs/empty
    find . -exec touch -h -d @1700000000.123456789 {} +; touch -d @-86400.5 nothing`,
    root,
  );
}

export function changeToSecond(root) {
  shell(
    `cd "$1"; rm deleted; echo second > docs/note.txt; echo more >> log.txt
    touch -d @1800000000 . docs/note.txt log.txt`,
    root,
  );
}

/** The tree of the one snapshot in tests/fixtures/format-1-parity. */
export const PARITY_TREE = {
  noise: seededBytes(20_000, 7),
  "apart/note.txt": "in a pack of its own\n",
  ...Object.fromEntries([1, 2, 3].map((number) => [`plain/${number}`, `not compressed ${number}\n`])),
};
