import assert from "node:assert/strict";
import { seededBytes } from "../support/trees.ts";
import { before, files, killedAt, reasons, Vault } from "./vault.ts";

/** A repository with no snapshot, whose packs hold the source. */
async function allForgotten() {
  const vault = await Vault.create();
  await vault.forget(await vault.backUp(files("ab")));
  return vault;
}

Deno.test("prune announces, looks and deletes in the order of the protocol", async () => {
  using vault = await Vault.create();
  await vault.shrink("a", "b");
  const steps = [];
  const hook = ({ operation, name, phase }) => {
    const step = `${operation} ${name.replace(/\/\w*$/, "").replace(/^(data|meta)/, "packs")}`;
    if (phase === "before" && operation !== "read" && step !== steps.at(-1)) steps.push(step);
  };
  await vault.prune({ hook });
  assert.deepEqual(
    steps.slice(steps.lastIndexOf("create notices"), steps.lastIndexOf("delete notices") + 1),
    [
      ...["create notices", "list pending", "list backup/snapshots", "list snapshots", "list forgotten"],
      ...["list notices", "list packs", "list backup/meta", "list damaged", "list packs"],
      ...["create verdicts", "delete packs", "delete backup/meta", "delete toc", "delete notices"],
    ],
  );
});

Deno.test("a snapshot that is committed after the first look keeps its packs", async () => {
  using vault = await allForgotten();
  const result = await vault.prune({ hook: before(/^list toc/, () => vault.backUp()) });
  assert.ok(reasons(result).includes("in-use"));
  assert.deepEqual([vault.names("data/").length, vault.names("notices/")], [1, []]);
  await vault.assertRestores();
});

Deno.test("a run that finds no change makes a snapshot if the last one is forgotten meanwhile", async () => {
  using vault = await Vault.create();
  const first = await vault.backUp(files("ab"));
  const hook = before(/^list data/, () => vault.forget(first));
  assert.notEqual((await vault.backUp(undefined, { hook })).id, first.id);
  await vault.assertRestores();
});

Deno.test("a listing that was given up, and is stored again after the first look, keeps what it leads to", async () => {
  using vault = await Vault.create();
  await vault.backUp(files("ab"));
  vault.lose(vault.names("meta/")[0]);
  await vault.acceptLoss();
  const hook = before(/^create notices/, () => vault.backUp(undefined, { name: "other" }));
  assert.deepEqual(reasons(await vault.prune({ hook })), ["in-use"]);
  await vault.assertRestores();
});

Deno.test("a pending blob keeps its packs; after a day a tombstone fences its author, who starts again", async () => {
  using vault = await allForgotten();
  const hook = before(/^create snapshots/, async () => {
    assert.deepEqual((await vault.prune()).deleted, []);
    assert.equal((await vault.prune({ days: 1.1 })).cleared.pending, 1);
    assert.deepEqual([vault.names("data/"), vault.names("pending/")], [[], []]);
  });
  await vault.backUp(undefined, { hook });
  assert.equal(vault.names("snapshots/").length, 2);
  await vault.assertRestores();
});

Deno.test("an unreadable pending blob or notice stops all deletion, until it is a day old", async () => {
  for (const folder of ["pending", "notices"]) {
    using vault = await allForgotten();
    await vault.store.create(`${folder}/${"1".repeat(32)}`, seededBytes(99));
    const stored = vault.names();
    await assert.rejects(vault.prune(), { code: "announcement-unreadable" });
    assert.deepEqual(vault.names(), stored);
    await vault.prune({ days: 1.1 });
    assert.deepEqual([vault.names("data/"), vault.names(folder)], [[], []]);
  }
});

Deno.test("a prune that sleeps before its verdict is aborted after a day, and deletes nothing", async () => {
  using vault = await allForgotten();
  const hook = before(/^create verdicts/, async () => {
    assert.equal((await vault.prune({ days: 1.1, grace: Infinity })).cleared.notices, 1);
    await vault.backUp();
  });
  await assert.rejects(vault.prune({ hook }), { code: "prune-cancelled" });
  assert.equal(vault.names("data/").length, 1);
  await vault.assertRestores();
});

Deno.test("the deletions of a prune that died after its verdict are finished by a later one", async () => {
  using vault = await allForgotten();
  await assert.rejects(vault.prune({ hook: killedAt(/^delete (data|meta)/) }), /killed/);
  const { deleted, cleared } = await vault.prune({ days: 1.1, grace: Infinity });
  assert.deepEqual([deleted.length, cleared.notices], [2, 1]);
  assert.deepEqual(["data/", "meta/", "toc/", "notices/"].flatMap((folder) => vault.names(folder)), []);
});

Deno.test("an old verdict is not carried out if it cannot be read, or if its pack has become the only copy", async () => {
  for (const harm of ["verdict", "other copy"]) {
    using vault = await Vault.create();
    const { newer, older } = await vault.storeTwice(files("ab"));
    await assert.rejects(vault.prune({ hook: killedAt(/^delete data/) }), /killed/);
    if (harm === "verdict") vault.damage(vault.names("verdicts/")[0]);
    else vault.store.blobs.delete(newer);
    await vault.prune({ days: 1.1, grace: Infinity });
    assert.ok(vault.store.blobs.has(older), harm);
    assert.equal(vault.names("notices/").length, 1);
    await vault.backUp();
    await vault.prune();
    assert.deepEqual([vault.store.blobs.has(older), vault.names("notices/")], [false, []]);
    await vault.assertRestores();
  }
});

Deno.test("two prunes that each rely on the other's victim leave a copy", async () => {
  using vault = await Vault.create();
  const { newer, older } = await vault.storeTwice(files("ab"));
  const [verdictIsIn, goOn] = [Promise.withResolvers(), Promise.withResolvers()];
  let second;
  const hook = before(/^list toc/, async () => {
    // The second prune takes the other pack for the newer one, and so chooses the other victim.
    vault.store.blobs.get(older).created += 1e6;
    second = vault.prune({ hook: before(/^delete data/, () => (verdictIsIn.resolve(), goOn.promise)) });
    await verdictIsIn.promise;
  });
  assert.deepEqual(reasons(await vault.prune({ hook })), ["in-use"]);
  goOn.resolve();
  assert.deepEqual((await second).deleted.map(({ name }) => name), [newer]);
  await vault.assertRestores();
});

Deno.test("a prune can be killed at any request, and the next one finishes its work", async () => {
  using vault = await Vault.create();
  await vault.shrink("abcd", "ae");
  const start = [...vault.store.blobs];
  for (let allowed = 0, finished = false; !finished; allowed++) {
    vault.store.blobs.clear();
    for (const [name, blob] of start) vault.store.blobs.set(name, blob);
    let changes = 0;
    const hook = ({ operation, phase }) => {
      if (phase === "before" && /create|delete/.test(operation)) changes++;
      if (changes > allowed) throw new Error("killed");
    };
    finished = await vault.prune({ hook }).then(() => true, (error) => assert.match(error.message, /killed/));
    await vault.prune();
    assert.deepEqual(["data/", "meta/", "toc/", "notices/"].map((folder) => vault.names(folder).length), [
      2,
      1,
      3,
      0,
    ]);
    await vault.assertRestores();
  }
});
