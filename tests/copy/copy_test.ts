import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { check } from "../../src/api/check.ts";
import { repair } from "../../src/api/repair.ts";
import { MiB } from "../../src/base/buffers.ts";
import { INLINE_WORKERS } from "../../src/base/workers.ts";
import { parseRule } from "../../src/files/ignore_rules.ts";
import { ListingBuilder } from "../../src/format/listing.ts";
import { draftAnew } from "../../src/format/snapshot.ts";
import { Commit } from "../../src/repository/commit.ts";
import { metaChunksInto } from "../../src/repository/tree/build_listings.ts";
import { feedPacks } from "../../src/repository/write/write_packs.ts";
import { atMost } from "../../src/store/tariff.ts";
import { before, files, killedAt } from "../prune/vault.ts";
import { seededBytes } from "../support/trees.ts";
import { noting, Pair, SECRETS } from "./pair.ts";

const WRITES = /^(create|put|delete) /;

function tablesOf(box) {
  return box.open(async (repository) => {
    const { index } = await repository.view();
    return [...index.packs.values()].filter(({ kind }) => kind === "data").map(({ name }) =>
      index.table(name)
    );
  });
}

/** Commits a snapshot again with other fields, as a machine with another clock or a long run would have made it. */
function commitAs(box, snapshot, changes) {
  return box.open(async (repository) => {
    const commit = new Commit(await repository.view());
    const draft = { ...draftAnew(snapshot), original: undefined, ...changes };
    return await commit.attempt(draft, -1).finally(() => commit.finish());
  });
}

/** A connection to `box`, for which the location "copy" is the other box. */
function connectBeside(box, other, ofOther, own = ofOther) {
  const connection = box.connect({ ...own, cold: true });
  const [openOwn, openOther] = [connection, other.connect(ofOther)].map(({ caller }) => caller.openStore);
  connection.caller.openStore = (location, options) =>
    location === "copy"
      ? Object.assign(openOther(location, options), { location })
      : openOwn(location, options);
  return connection;
}

for (const secrets of SECRETS) {
  Deno.test(`with ${secrets}, history arrives whole, and neither a second copy nor an archive adds to it`, async () => {
    using pair = await Pair.create(secrets);
    const { source, destination } = pair;
    const large = seededBytes(5 * MiB);
    const first = await source.backUp(
      { ...files("ab"), large, "d/e/f": "f", empty: "", link: { link: "a" } },
      { tags: ["x"] },
    );
    large[3 * MiB] ^= 1;
    source.write({ large, sparse: "start" });
    using sparse = Deno.openSync(source.path("source/sparse"), { write: true });
    sparse.seekSync(2 * MiB, Deno.SeekMode.Start);
    sparse.writeSync(seededBytes(5000));
    const second = await source.backUp(undefined);

    const writes = noting(WRITES);
    assert.deepEqual(await pair.states({ dryRun: true }, { to: writes }), ["copied", "copied"]);
    assert.deepEqual(writes.seen, []);
    assert.deepEqual(await pair.states({}, { from: writes }), ["copied", "copied"]);
    const facts = ({ name, host, time, finished, tags, sequence, counts }) => ({
      name,
      host,
      time,
      finished,
      tags,
      sequence,
      counts,
    });
    const copies = await pair.copies();
    assert.deepEqual(copies.map(facts), JSON.parse(JSON.stringify([first, second].map(facts))));
    assert.equal(copies[1].parent, copies[0].id);
    await pair.assertSound();

    assert.deepEqual(await pair.states({}, { from: writes, to: { ...writes, cold: true } }), [
      "present",
      "present",
    ]);
    assert.deepEqual(writes.seen, []);
    const stored = destination.names();
    assert.equal((await pair.archiveToDestination()).id, copies[1].id);
    assert.deepEqual(destination.names().filter((name) => !name.startsWith("stats/")), stored);
  });

  Deno.test(`with ${secrets}, a later copy reads only what is new, also on a new machine`, async () => {
    using pair = await Pair.create(secrets);
    const { source } = pair;
    await source.backUp({ ...files("ab"), large: seededBytes(2 * MiB) });
    await pair.copy();
    for (const [letter, cold] of [["c", false], ["d", true]]) {
      const old = source.names("data/");
      source.write(files(letter));
      await source.backUp(undefined);
      const reads = noting(/^read data\//);
      assert.equal((await pair.copy({}, { from: reads, to: { cold } })).bytes, 10_000);
      assert.deepEqual(reads.seen.filter((name) => old.includes(name)), []);
    }
    await pair.assertSound();
  });

  Deno.test(`with ${secrets}, damage at the source fails only the snapshots that it touches`, async () => {
    using pair = await Pair.create(secrets);
    const { source } = pair;
    await source.backUp({ large: seededBytes(MiB + 1) });
    await source.backUp(files("b"));
    await source.backUp({ "d/c": "c" });
    await source.backUp(files("d"));
    source.damage(source.names("data/")[0]);
    source.store.blobs.delete(source.names("data/")[1]);
    source.lose(source.names("meta/")[2]);
    const { outcome, snapshots } = await pair.copy({}, { from: { cold: true } });
    assert.equal(outcome, "failure");
    assert.deepEqual(snapshots.map(({ state, path }) => path ?? state), ["large", "b", ".", "copied"]);
    await pair.assertSound();

    await source.call(repair, { readData: true, acceptLoss: true }, { cold: true });
    assert.deepEqual(await pair.states({}, { from: { cold: true } }), [
      "copied",
      "copied",
      "lost",
      "present",
    ]);
    assert.deepEqual((await pair.copies()).map(({ counts }) => counts.lost), [1, 1, 0]);
    await pair.assertSound();
    await pair.destination.prune();
  });

  Deno.test(`with ${secrets}, a folder whose loss was accepted is copied as lost, and the rest whole`, async () => {
    using pair = await Pair.create(secrets);
    const { source, destination } = pair;
    await source.backUp({ "d/c": "c" });
    source.write(files("a"));
    const second = await source.backUp(undefined);
    source.lose(source.names("meta/")[0]);
    const cold = { from: { cold: true } };
    assert.deepEqual(await pair.states({}, cold), ["failed", "failed"]);
    await source.acceptLoss();
    const { outcome, snapshots } = await pair.copy({}, cold);
    assert.deepEqual([outcome, snapshots[0].state, snapshots[1].lost], ["success", "lost", 1]);
    const writes = noting(WRITES);
    assert.deepEqual(await pair.states({}, { ...cold, to: writes }), ["lost", "present"]);
    assert.deepEqual(writes.seen, []);
    await destination.prune();
    assert.equal((await destination.call(check, { readData: true }, { cold: true })).outcome, "success");
    const { target, counts } = await destination.restoreCold();
    assert.deepEqual([counts.failed, Deno.readFileSync(`${target}/a`).length], [1, 10_000]);
    assert.equal((await pair.copies())[0].original, second.id);
  });

  Deno.test(`with ${secrets}, content in the Archive tier comes from a folder, or else at a price`, async () => {
    using pair = await Pair.create(secrets, { sourceHasTiers: true });
    const { source } = pair;
    await source.backUp({ ...files("a"), old: seededBytes(MiB + 1, 2) }, { tier: "archive" });
    await source.backUp({ ...files("b"), large: seededBytes(MiB + 1) }, { tier: "archive" });
    const requests = noting(/^rehydrate /);
    const refused = await pair.copy({}, { from: requests });
    assert.deepEqual([refused.outcome, refused.retrieval.pending.refusal], ["offline", "no-consent"]);
    assert.equal(refused.retrieval.quote.states.offline.count, 2);

    Deno.renameSync(source.path("source/large"), source.path("source/moved"));
    assert.deepEqual(await pair.states({ from: source.source }, { from: requests }), ["waiting", "copied"]);
    Deno.renameSync(source.path("source/moved"), source.path("source/large"));
    assert.deepEqual(requests.seen, []);
    for (const _ of [1, 2]) {
      assert.deepEqual(await pair.states({ yes: true }, { from: requests }), ["waiting", "present"]);
    }
    source.store.finishRehydration();
    assert.deepEqual(await pair.states({}, { from: requests }), ["copied", "present"]);
    assert.equal(requests.seen.length, 1);
    assert.deepEqual(source.names("rehydrated/"), []);
    assert.equal((await pair.destination.call(check, { readData: true }, { cold: true })).outcome, "success");
  });

  Deno.test(`with ${secrets}, repair takes lost packs and listings from the copy, and reads no more`, async () => {
    using pair = await Pair.create(secrets);
    const { source, destination } = pair;
    await source.backUp({ kept: seededBytes(MiB + 1, 2) });
    await pair.copy();
    const unneeded = destination.names("data/");
    source.write({ ...files("a"), "d/large": seededBytes(2 * MiB) });
    await source.backUp(undefined);
    await pair.copy();
    const reads = noting(/^read data\//);
    const repairFromCopy = (request = {}) => {
      const connection = connectBeside(source, destination, reads, {});
      return source.call(repair, { fromRepo: "copy", ...request }, { connection });
    };
    source.store.blobs.delete(source.names("data/")[1]);
    const stored = source.names();
    await repairFromCopy({ dryRun: true });
    assert.deepEqual(source.names(), stored);
    const mended = await repairFromCopy();
    assert.deepEqual([mended.status, mended.repairedFiles.count], ["repaired", 2]);
    assert.deepEqual(reads.seen.filter((name) => unneeded.includes(name)), []);

    source.store.blobs.delete(source.names("data/")[1]);
    source.lose(source.names("meta/")[1]);
    assert.equal((await repairFromCopy()).status, "repaired");
    assert.equal((await source.call(check, { readData: true }, { cold: true })).outcome, "success");
    await source.assertRestores();
  });
}

Deno.test("frames move sealed, with their group and settings, and parity goes by the destination", async () => {
  using pair = await Pair.create(SECRETS[0], { sourceHasTiers: true });
  const { source, destination } = pair;
  const noGroup = [parseRule("g", false, "")];
  await source.backUp({ ...files("ab"), "g/c": "c" }, { compression: 9, noGroup });
  await pair.copy();
  const [theirs, ours] = await Promise.all([source, destination].map(tablesOf));
  const labels = (tables) => tables.map(({ group, settings }) => `${group} ${settings.compression}`).sort();
  assert.equal(theirs.length, 2);
  assert.deepEqual(labels(ours), labels(theirs));
  assert.ok(ours.every(({ parity }) => parity) && !theirs.some(({ parity }) => parity));
  const frames = (box, tables) =>
    tables.map(({ pack, frames: [{ length }] }) => box.store.blobs.get(`data/${pack}`).bytes.slice(0, length))
      .sort(Buffer.compare);
  assert.deepEqual(frames(destination, ours), frames(source, theirs));
});

Deno.test("a source with data but no finished snapshot is a failure, and an empty one is not", async () => {
  using pair = await Pair.create();
  const { source } = pair;
  assert.equal((await pair.copy()).outcome, "success");
  await assert.rejects(source.backUp(files("a"), { hook: killedAt(/^create snapshots\//) }));
  await assert.rejects(pair.copy(), { code: "no-snapshot", message: /packs but no snapshot/ });
  const whole = await source.backUp(files("a"));
  await commitAs(source, whole, { name: "long", partial: true });
  await assert.rejects(pair.copy({ name: "long" }), { code: "no-snapshot", message: /only partial/ });
});

Deno.test("two copies of a snapshot that finish at the same moment count as one, and go as one", async () => {
  using pair = await Pair.create();
  const { source, destination } = pair;
  await source.backUp(files("a"));
  await source.backUp(files("b"));
  await pair.copy();
  for (const copy of await pair.copies()) await commitAs(destination, copy, { original: copy.original });
  assert.deepEqual([destination.names("snapshots/").length, (await pair.copies()).length], [4, 2]);
  await destination.forgetBy({ policy: { keepLast: 2 } });
  assert.equal((await pair.copies()).length, 2);
  await destination.forget((await pair.copies())[0]);
  assert.deepEqual(await pair.states(), ["forgotten", "present"]);
  await destination.prune();
  await pair.assertSound();
});

Deno.test("a folder that has lost the end of its list is copied up to there", async () => {
  using pair = await Pair.create(SECRETS[1]);
  const { source, destination } = pair;
  const whole = await source.backUp(files("ab"));
  await source.open(async (repository) => {
    const view = await repository.view();
    const chunks = [];
    const listing = new ListingBuilder(view.keys.gearTable(), metaChunksInto(chunks, view.keys));
    for await (const entries of view.trees.listing(whole.root)) {
      entries.forEach((entry) => listing.add(entry));
    }
    const stored = listing.buildCutShort("0".repeat(64));
    await feedPacks(view, { workers: INLINE_WORKERS, tier: "hot" }, (write) => write({ chunks }));
    const commit = new Commit(view);
    await view.index.refresh();
    await commit.attempt(
      { ...draftAnew(whole), original: undefined, root: { ...whole.root, ...stored } },
      view.index.losses,
    );
    await commit.finish();
  });
  await source.forget(whole);
  await source.acceptLoss();
  assert.deepEqual(await pair.states(), ["copied"]);
  await destination.prune();
  const { target, counts } = await destination.restoreCold();
  assert.deepEqual([
    counts.failed,
    Array.from(Deno.readDirSync(target), ({ name }) => name).filter((name) => name.length === 1).sort(),
  ], [1, ["a", "b"]]);
});

Deno.test("a list that was given up, stored again and then damaged is not copied as lost", async () => {
  using pair = await Pair.create(SECRETS[0]);
  const { source } = pair;
  const first = await source.backUp({ "d/c": "c" });
  source.write(files("a"));
  await source.backUp(undefined);
  source.lose(source.names("meta/")[0]);
  await source.acceptLoss();
  await source.backUp(undefined, { cold: true });
  await source.forget(first);
  source.damage(source.names("meta/").at(-1));
  const { snapshots } = await pair.copy({}, { from: { cold: true } });
  assert.deepEqual(snapshots.map(({ state, path }) => [state, path]), [["failed", "d"]]);
});

Deno.test("one cap holds for a repair and the copy that it reads", async () => {
  using pair = await Pair.create(SECRETS[0], { sourceHasTiers: true, destinationHasTiers: true });
  const { source, destination } = pair;
  await source.backUp(files("a"), { tier: "archive" });
  const from = source.source;
  await pair.copy({ from, tier: "archive" });
  await source.backUp(files("b"), { tier: "archive" });
  await pair.copy({ from, tier: "archive" });
  source.store.blobs.delete(source.names("data/")[0]);
  const requests = noting(/^rehydrate /);
  const repairWithin = (maxCost) =>
    source.call(repair, { fromRepo: "copy", readData: true, maxCost }, {
      connection: connectBeside(source, destination, requests),
    });
  const { quote } = (await repairWithin(0)).retrieval.pending;
  await repairWithin(1.5 * atMost(quote.prices, quote.estimate[quote.priority].total));
  assert.equal(requests.seen.length, 1);
});

Deno.test("of a bundle, only the chunks that are needed move", async () => {
  using pair = await Pair.create();
  await pair.source.backUp(files("abc"));
  await pair.source.backUp(files("b"));
  assert.deepEqual(await pair.states({ snapshot: "latest" }), ["copied"]);
  assert.deepEqual((await tablesOf(pair.destination)).flatMap(({ frames }) => frames[0].chunks.length), [1]);
  // Its parent was never copied, and is not missed.
  await pair.assertSound();
  assert.deepEqual(await pair.states(), ["copied", "present"]);
  assert.deepEqual((await pair.copies()).map(({ sequence }) => sequence), [1, 2]);
  await pair.assertSound();
});

Deno.test("what one side has forgotten does not come back from the other, unless it is forced", async () => {
  using pair = await Pair.create();
  const { source, destination } = pair;
  const [first, second] = [await source.backUp(files("a")), await source.backUp(files("b"))];
  await pair.copy();
  await destination.forget((await pair.copies())[0]);
  await source.forget(second);
  assert.deepEqual(await pair.states({ force: true }, { to: { cold: true } }), ["forgotten"]);
  const back = new Pair(destination, source);
  assert.deepEqual(await back.states(), ["forgotten"]);
  assert.deepEqual(await back.states({ snapshot: second.id.slice(0, 8), force: true }), ["copied"]);
  assert.deepEqual(await pair.states({ snapshot: first.id, force: true }), ["copied"]);
  assert.deepEqual(await pair.states(), ["present", "present"]);
});

Deno.test("a copy joins the destination's own history by time, and else keeps the source's order", async () => {
  using pair = await Pair.create();
  const { source, destination } = pair;
  for (const letter of "abc") await destination.backUp(files(letter));
  const first = await source.backUp(files("d"));
  await pair.copy();
  await pair.assertSound();
  for (const own of (await pair.copies()).slice(0, 3)) await destination.forget(own);
  await source.backUp(files("e"));
  await source.forget(first);
  await pair.copy();
  await pair.assertSound();

  const steady = await source.backUp(files("f"), { name: "clock" });
  await pair.copy();
  const reset = await commitAs(source, steady, { sequence: 2, time: "1970-01-02T00:00:00.000Z" });
  await commitAs(source, steady, { sequence: 3, partial: true });
  assert.deepEqual(await pair.states({ name: "clock" }), ["present", "copied"]);
  assert.equal((await pair.copies()).findLast(({ name }) => name === "clock").original, reset.id);
  await assert.rejects(pair.copy({ name: "clokc" }), /No snapshot is named "clokc"/);
});

Deno.test("a copy that is killed at any write carries on, and stores no content twice", async () => {
  for (const place of ["data", "toc", "meta", "index", "pending", "snapshots", "backup/snapshots"]) {
    using pair = await Pair.create();
    await pair.source.backUp(files("ab"));
    await assert.rejects(
      pair.copy({}, { to: { hook: killedAt(new RegExp(`^create ${place}/`)) } }),
      /killed/,
    );
    await pair.copy();
    assert.deepEqual([(await pair.copies()).length, pair.destination.names("data/").length], [1, 1], place);
    await pair.assertSound();
  }
});

Deno.test("a snapshot that the source forgets and prunes meanwhile is no failure, and an unreadable one is", async () => {
  using pair = await Pair.create();
  const { source } = pair;
  const first = await source.backUp(files("a"));
  await source.backUp(files("b"));
  const hook = before(/^read data\//, () => source.forget(first).then(() => source.prune()));
  assert.deepEqual(await pair.states({}, { from: { hook } }), ["forgotten", "copied"]);
  source.damage(`snapshots/${(await source.backUp(files("c"))).id}`);
  const { outcome, unreadable } = await pair.copy({}, { from: { cold: true } });
  assert.deepEqual([outcome, unreadable.length], ["failure", 1]);
});

Deno.test("under other secrets, a new version of a large file is read only around its change", async () => {
  using pair = await Pair.create(SECRETS[1]);
  const large = seededBytes(28 * MiB);
  await pair.source.backUp({ large }, { compression: 0 });
  await pair.copy();
  large[MiB] ^= 1;
  await pair.source.backUp({ large }, { compression: 0 });
  const reads = noting(/^read data\//);
  await pair.copy({}, { from: reads });
  const chunks = (await tablesOf(pair.source)).flatMap(({ frames }) => frames).length;
  assert.ok(reads.seen.length < chunks * 0.8, `${reads.seen.length} of ${chunks}`);
  assert.equal((await pair.archiveToDestination()).id, (await pair.copies())[1].id);
});
