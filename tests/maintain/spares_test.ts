// One lost or damaged blob costs nothing, and a lost snapshot never passes for a forgotten one.
import assert from "node:assert/strict";
import { cpSync } from "node:fs";
import { join } from "node:path";
import { CHECKOUT, Sandbox, shell } from "../support/sandbox.ts";
import { assertSameTree, pathsIn } from "../support/trees.ts";

/** One snapshot for each text, which is the content of its one file. */
async function withHistory(...texts) {
  const box = new Sandbox({ "docs/same": "in every snapshot" });
  const ids = [];
  for (const text of texts) {
    box.write({ state: text });
    ids.push((await box.archive(["--name", "n"])).snapshot);
  }
  return Object.assign(box, { ids });
}

function newMachine(box) {
  const home = Deno.makeTempDirSync({ dir: box.root });
  return { FIRN_CACHE_DIR: join(home, "cache"), FIRN_STATE_DIR: join(home, "state") };
}

function remove(box, ...names) {
  for (const name of names) Deno.removeSync(join(box.repo, name), { recursive: true });
}

function flip(box, ...names) {
  for (const name of names) {
    const bytes = Deno.readFileSync(join(box.repo, name));
    bytes[40] ^= 1;
    Deno.removeSync(join(box.repo, name));
    Deno.writeFileSync(join(box.repo, name), bytes);
  }
}

const withSpare = (name) => [name, `backup/${name}`];
const latestState = async (box, env?) => (await box.firn(["cat", "state"], { env })).stdout;

async function assertClean(box, env?) {
  const { stdout, stderr } = await box.firn(["check"], { env });
  assert.deepEqual([stderr, stdout.match(/No spare yet|No damage found\./g)], ["", ["No damage found."]]);
}

async function assertPruneRefuses(box, message, env?) {
  const before = pathsIn(box.repo);
  assert.match((await box.firn(["prune", "--grace", "0"], { code: 1, env })).stderr, message);
  assert.deepEqual(pathsIn(box.repo), before);
}

for (const harm of [flip, remove]) {
  Deno.test(`${harm.name} a snapshot, a meta pack, a receipt or a spare: a new machine restores all, and one repair is enough`, async () => {
    using box = await withHistory("first", "second");
    await box.firn(["forget", box.ids[0], "--prune", "--grace", "0", "--max-dead", "0"]);
    for (const folder of ["snapshots", "meta", "forgotten"].flatMap(withSpare)) {
      const env = newMachine(box);
      harm(box, box.blobs(folder)[0]);
      const target = box.path(`restored ${folder}`);
      const { stderr } = await box.firn(["restore", target], { env });
      assertSameTree(target, box.source);
      const recovered = `${target} again`;
      shell(
        '"$1" run -A --no-config "$2/scripts/recover.ts" "$3" "$4"',
        Deno.execPath(),
        CHECKOUT,
        box.repo,
        recovered,
      );
      assert.deepEqual(pathsIn(recovered), pathsIn(box.source));
      const isNeeded = folder === "snapshots" || folder === "meta";
      assert.equal(/uses its spare copy/.test(stderr), isNeeded, folder);
      if (isNeeded) await box.firn(["check"], { env, code: 1 });
      await box.firn(["repair"], { env });
      await assertClean(box, newMachine(box));
      if (folder !== "meta") continue;
      await box.firn(["prune", "--grace", "0"]);
      assert.deepEqual(box.blobs("backup/meta"), box.blobs("meta").map((name) => `backup/${name}`));
    }
    assert.deepEqual(box.blobs("snapshots"), [`snapshots/${box.ids[1]}`]);
  });
}

Deno.test("each of the folders in one damaged frame comes from the spare as itself", async () => {
  using box = new Sandbox({ "a/1": "one", "b/2": "two", "b/c/3": "three" });
  await box.archive();
  flip(box, ...box.blobs("meta"));
  const env = newMachine(box);
  await box.firn(["restore", "out"], { env });
  assertSameTree(box.path("out"), box.source);
  await box.firn(["repair"], { env });
  await assertClean(box, newMachine(box));
});

Deno.test("without snapshots/, check fails, prune and retention delete nothing, and repair puts all back", async () => {
  using box = await withHistory("first", "second");
  const before = box.blobs("snapshots");
  remove(box, "snapshots");
  const env = newMachine(box);
  const { problems } = await box.json(["check"], { env, code: 1 });
  assert.deepEqual(problems.map(({ blob }) => blob), before);
  await assertPruneRefuses(box, /is missing from the repository, and was not forgotten/, env);
  assert.equal((await box.json(["forget", "--keep-last", "1"], { env, code: 3 })).forgotten, 0);
  assert.match((await box.firn(["repair"], { env })).stdout, /Put back 2 snapshots/);
  assert.deepEqual(box.blobs("snapshots"), before);
  await assertClean(box, env);
});

Deno.test("the machine that made a snapshot notices when its spare has gone too, and puts it back", async () => {
  using box = await withHistory("first", "second");
  remove(box, ...withSpare(`snapshots/${box.ids[1]}`));
  const { stderr } = await box.firn(["restore", "out"], { code: 1 });
  assert.match(
    stderr,
    new RegExp(`Snapshot ${box.ids[1].slice(0, 8)} cannot be read, and may be the one you mean`),
  );
  await box.firn(["check"], { code: 1 });
  await assertPruneRefuses(box, /was not forgotten/);
  await box.firn(["repair"]);
  assert.equal(await latestState(box, newMachine(box)), "second");
});

Deno.test("a later snapshot, or a receipt, tells a new machine of a snapshot that has gone with its spare", async () => {
  using box = await withHistory("first", "second");
  remove(box, ...withSpare(`snapshots/${box.ids[0]}`));
  const env = newMachine(box);
  await assertPruneRefuses(box, new RegExp(box.ids[0].slice(0, 8)), env);
  await box.firn(["repair"], { env, code: 3 });
  await box.firn(["repair", "--accept-loss"], { env });
  await assertClean(box, env);

  box.write({ state: "third" });
  const { snapshot } = await box.archive(["--name", "n"]);
  await box.firn(["forget", box.ids[1]]);
  // As a copy made with `--exclude snapshots` is.
  remove(box, ...withSpare("snapshots"));
  for (const name of withSpare(`forgotten/${box.ids[0]}`)) Deno.utimeSync(join(box.repo, name), 1, 1);
  await assertPruneRefuses(box, new RegExp(snapshot.slice(0, 8)), newMachine(box));
});

Deno.test("with packs but no snapshot and no receipt, prune refuses until the loss is accepted", async () => {
  using box = await withHistory("first");
  remove(box, ...withSpare("snapshots"));
  const env = newMachine(box);
  assert.equal((await box.json(["check"], { env, code: 1 })).problems[0].kind, "no-snapshots");
  await assertPruneRefuses(box, /has packs but no snapshot/, env);
  await box.firn(["repair", "--accept-loss"], { env });
  await box.firn(["prune", "--grace", "0"], { env });
  assert.deepEqual(["data", "meta", "backup/meta"].flatMap((folder) => box.blobs(folder)), []);
});

Deno.test("a snapshot that is made while the newest ones are damaged is still the latest after their repair", async () => {
  using box = await withHistory("first", "second", "third");
  flip(box, ...box.ids.slice(1).flatMap((id) => withSpare(`snapshots/${id}`)));
  box.write({ state: "fourth" });
  await box.archive(["--name", "n"], { env: newMachine(box) });
  await box.firn(["repair"]);
  assert.equal(box.blobs("snapshots").length, 4);
  await box.firn(["forget", "--keep-last", "1"]);
  assert.equal(await latestState(box), "fourth");
});

Deno.test("what an older firn has forgotten and pruned does not come back, and does not push out the rest", async () => {
  using box = await withHistory("first");
  const before = new Set([...box.blobs("data"), ...box.blobs("meta"), ...box.blobs("toc")]);
  box.write({ state: "second" });
  const { snapshot } = await box.archive(["--name", "n"]);
  const added = ["data", "meta", "toc"].flatMap((folder) => box.blobs(folder)).filter((name) =>
    !before.has(name)
  );
  remove(box, `snapshots/${snapshot}`, ...added);
  const { stderr } = await box.firn(["forget", "--keep-last", "1"], { code: 3 });
  assert.match(stderr, new RegExp(`If an older firn forgot it, run \`firn forget ${snapshot.slice(0, 8)}\``));
  await box.firn(["repair"], { env: newMachine(box), code: 3 });
  assert.deepEqual(box.blobs("snapshots"), [`snapshots/${box.ids[0]}`]);
  await box.firn(["forget", snapshot]);
  await box.firn(["prune", "--grace", "0"]);
  assert.equal(await latestState(box), "first");
  await assertClean(box);
});

for (const command of ["archive", "repair"]) {
  Deno.test(`a repository of the first release gains its spares on the next ${command}`, async () => {
    using box = new Sandbox({ file: "new" });
    box.env.FIRN_PASSPHRASE = "format one";
    cpSync(join(CHECKOUT, "tests/fixtures/format-1"), box.repo, { recursive: true });
    assert.match((await box.firn(["check"])).stdout, /No spare yet/);
    await (command === "archive" ? box.archive(["--name", "other"]) : box.firn(["repair"]));
    for (const name of [...box.blobs("meta"), ...box.blobs("snapshots")]) {
      assert.deepEqual(
        Deno.readFileSync(join(box.repo, "backup", name)),
        Deno.readFileSync(join(box.repo, name)),
      );
    }
    await assertClean(box);
  });
}

Deno.test("a damaged meta pack gets no spare: the archive that finds it stores its listings again", async () => {
  using box = await withHistory("first");
  remove(box, "backup/meta");
  flip(box, box.blobs("meta")[0]);
  assert.match((await box.archive(["--name", "n"])).stderr, /meta\/\w+ is damaged/);
  assert.equal(await latestState(box, newMachine(box)), "first");
  await assertClean(box);
});
