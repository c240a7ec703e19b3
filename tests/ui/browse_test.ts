import assert from "node:assert/strict";
import { DatabaseSync } from "node:sqlite";
import { startUi } from "../support/page.ts";
import { Sandbox, shell } from "../support/sandbox.ts";
import { seededBytes } from "../support/trees.ts";

const fingerprint = (box) => shell('find "$1" -type f -printf "%p %s %T@\n" | sort', box.repo);

Deno.test("the routes list, search and download any name, and change nothing", async () => {
  const many = Array.from({ length: 650 }, (_, at) => `many/${String(at).padStart(3, "0")}`);
  const large = seededBytes(2_500_000, 1);
  const odd = ['<b>"50%" & #1?.txt', "line\nbreak", "a\\b", "a\\\\b", "photo [1].jpg", "*"];
  using box = new Sandbox({
    ...Object.fromEntries([...many, ...odd].map((path) => [path, path])),
    ...{
      large,
      "utf16.txt": Buffer.from("\ufeffgrüße", "utf16le"),
      "latin.txt": Buffer.from("grüße!", "latin1"),
    },
  });
  if (Deno.build.os === "linux") shell("printf bytes > \"$1\"/$'caf\\xe9'", box.source);
  const first = (await box.archive()).snapshot;
  box.write({ "*": "changed" });
  Deno.removeSync(`${box.source}/photo [1].jpg`);
  const snapshot = (await box.archive()).snapshot;
  const before = fingerprint(box);

  await using ui = await startUi(box, ["--repo", box.repo]);
  const at = { repository: box.repo, snapshot };
  const download = async (path, headers = {}) =>
    await fetch(`${ui.origin}/${(await ui.post("link", { ...at, path })).url}`, { headers });
  const { stderr: _, code: __, ...status } = await box.json(["status", "--repo", box.repo]);
  assert.deepEqual(await ui.get("status"), status);

  const listed = [];
  for (let page = { hasMore: true }; page.hasMore; listed.push(...page.entries.map(({ path }) => path))) {
    page = await ui.get("folder", { ...at, path: "many", after: listed.at(-1)?.slice("many/".length) ?? "" });
  }
  assert.deepEqual(listed, many);
  assert.equal((await ui.get("folder", { ...at, path: "many", containing: "64" })).entries.length, 16);
  assert.deepEqual(await ui.post("sizes", { ...at, paths: ["many"] }), [{ files: 650, bytes: 650 * 8 }]);

  const texts = [];
  for (const { path, bytes } of (await ui.get("folder", { ...at, path: "." })).entries) {
    if (!(bytes < 100)) continue;
    texts.push((await ui.post("preview", { ...at, path })).text);
    assert.equal((await (await download(path)).bytes()).length, bytes, path);
  }
  const byteName = Deno.build.os === "linux" ? ["bytes"] : [];
  assert.deepEqual(texts.sort(), [...odd.slice(0, 4), ...byteName, "changed", "grüße", "grüße!"].sort());
  assert.equal((await ui.post("preview", { ...at, path: "large" })).kind, "none");
  await ui.post("link", { ...at, path: "../repo" }, 400);

  const resumed = await download("large", { range: "bytes=1000-" });
  assert.equal(resumed.status, 206);
  assert.match(resumed.headers.get("content-security-policy"), /^sandbox;/);
  assert.deepEqual(await resumed.bytes(), new Uint8Array(large.subarray(1000)));
  Deno.writeFileSync(box.path("many.tar"), await (await download("many")).bytes());
  // A download of several parts fills the same buffers again.
  Deno.writeFileSync(box.path("all.tar"), await (await download(".")).bytes());
  shell('tar xOf "$1" --wildcards "*large" | cmp - "$2/large"', box.path("all.tar"), box.source);
  assert.equal(shell('tar tf "$1" | grep -c "[0-9]$"', box.path("many.tar")), "650\n");

  const found = (await ui.get("search", { ...at, text: " TO [1 " })).versions;
  assert.deepEqual(found.map(({ path, snapshot, isCurrent }) => [path, snapshot, isCurrent]), [[
    "photo [1].jpg",
    first,
    false,
  ]]);
  assert.deepEqual((await ui.get("versions", { ...at, path: "*" })).versions.map(({ bytes }) => bytes), [
    1,
    7,
  ]);
  const loose = await ui.get("search", { ...at, text: "many/*" });
  assert.deepEqual([loose.versions.length, loose.hasMore], [500, true]);
  const { changes } = await ui.get("changes", { repository: box.repo, from: first, to: snapshot, skip: 0 });
  assert.deepEqual(changes.map(({ change, path }) => `${change} ${path}`), [
    "modified *",
    "deleted photo [1].jpg",
  ]);
  assert.equal(fingerprint(box), before);

  // A cache that breaks under an open repository is left, as by any job.
  await ui.get("snapshots", { repository: box.repo });
  const cache = new DatabaseSync(shell('find "$1" -name state.db', box.root + "/cache").trim());
  for (
    const { name } of cache.prepare(
      "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'",
    ).all()
  ) {
    cache.exec(`ALTER TABLE ${name} RENAME TO was_${name}; CREATE TABLE ${name} (broken)`);
  }
  cache.close();
  assert.equal((await ui.post("preview", { ...at, path: "*" })).text, "changed");

  // A download that meets damage must not pass for whole.
  for (const name of box.blobs("data")) {
    const path = `${box.repo}/${name}`;
    Deno.chmodSync(path, 0o600);
    Deno.writeFileSync(path, Deno.readFileSync(path).fill(0, 100_000, 1_500_000));
  }
  await ui.get("snapshots", { repository: box.repo });
  for (const path of ["large", "."]) await assert.rejects(async () => await (await download(path)).bytes());
  const failures = await ui.jobs((jobs) => jobs.length === 2);
  assert.ok(failures.every(({ state, error }) => state === "failed" && error.includes("large")));
});
