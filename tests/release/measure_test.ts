// What the figures of `deno task bench` and `deno task scale` rest on.
import assert from "node:assert/strict";
import { editForNight } from "../../scripts/bench/corpora.ts";
import { corpusTables } from "../../scripts/bench/tables.ts";
import { expectRestored, filesOf, fingerprint } from "../../scripts/measure/trees.ts";
import { PASSPHRASE } from "../../scripts/measure/workspace.ts";
import { addSyntheticSnapshot } from "../../scripts/scale/synthetic_index.ts";
import { Sandbox, shell } from "../support/sandbox.ts";

Deno.test("a restore that differs in content, name, mode, time or link target is caught", () => {
  using box = new Sandbox({ "file": "abc", "link": { link: "file" } });
  const expected = fingerprint(box.source);
  const copyThen = (change) => {
    shell(`cd "$1"; rm -rf copy; cp -a source copy; cd copy; ${change}`, box.root);
    return () => expectRestored(box.path("copy"), expected);
  };
  copyThen("")();
  const changes = [
    "printf abd >file; touch -r ../source/file file",
    "mv file gile",
    "chmod +x file",
    "touch -d 2001-01-01 file",
    "ln -sf other link; touch -h -r ../source/link link",
  ];
  for (const change of changes) assert.throws(copyThen(change), /differs from its source/, change);
});

Deno.test("the benchmark's table gives medians and their ratio", () => {
  const samples = Object.entries({ firn: [9, 1, 2], restic: [4, 3, 50] }).flatMap(([tool, times]) =>
    times.map((seconds) => ({ tool, work: "archive", seconds, storedBytes: 1e6, peakBytes: 2 ** 20 }))
  );
  const text = corpusTables({ name: "tree", files: 1, bytes: 1 }, ["firn", "restic"], samples);
  assert.ok(text.includes("| First archive | 2.00 s | 4.00 s | 0.50 |"), text);
  assert.ok(text.includes("| Stored by the first archive | 1.0 MB | 1.0 MB | 1.00 |"), text);
  assert.ok(!text.includes("night"), text);
});

Deno.test("a night edits 200 files, and the next night mostly others", () => {
  using box = new Sandbox(
    Object.fromEntries(Array.from({ length: 600 }, (_, at) => [`${at % 7}/${at}`, ""])),
  );
  const editedAfter = (night) => {
    editForNight({ folder: box.source }, night);
    return filesOf(box.source).filter((path) => Deno.statSync(`${box.source}/${path}`).size > 0).length;
  };
  assert.equal(editedAfter(1), 200);
  assert.ok(editedAfter(2) > 300);
});

Deno.test("the synthetic index is a sound repository with dead packs", async () => {
  using box = new Sandbox();
  box.env.FIRN_PASSPHRASE = PASSPHRASE;
  await box.firn(["init"]);
  await addSyntheticSnapshot(box.repo, box.path("other cache"), { chunks: 3000 });
  assert.equal(box.blobs("data").length, 47);
  // Its data packs are holes.
  await box.firn(["check", "--read-data=none"]);
  await box.firn(["prune", "--grace=0s"]);
  assert.equal(box.blobs("data").length, 31);
});
