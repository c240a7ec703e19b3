import assert from "node:assert/strict";
import { cpSync, globSync, readFileSync, writeFileSync } from "node:fs";
import { initRepository } from "../../src/api/init.ts";
import { listKeys } from "../../src/api/key.ts";
import { Connection } from "../../src/api/open.ts";
import { openStore } from "../../src/store/open_store.ts";
import { quietContext } from "../support/memory_box.ts";
import { Sandbox } from "../support/sandbox.ts";

const UNIX = { ignore: Deno.build.os === "windows" };

async function withTwoKeys() {
  const box = new Sandbox({ file: "text" });
  box.env.FIRN_PASSPHRASE = "the first passphrase";
  await box.archive();
  await box.firn(["key", "add"], { env: { FIRN_NEW_PASSPHRASE: "the second passphrase" } });
  return box;
}

const noteOf = (box) => globSync(box.path("state/repositories/*/kdf"))[0];

/** Lists the start and the end of each derivation. None ends before `held` has resolved. */
function watchDerivations(held?) {
  const steps: string[] = [];
  const { deriveBits } = crypto.subtle;
  crypto.subtle.deriveBits = async (algorithm, ...rest) => {
    if (algorithm.name !== "Argon2id") return deriveBits.call(crypto.subtle, algorithm, ...rest);
    steps.push("derive");
    const [bits] = await Promise.all([deriveBits.call(crypto.subtle, algorithm, ...rest), held]);
    steps.push("derived");
    return bits;
  };
  return Object.assign(steps, { [Symbol.dispose]: () => delete crypto.subtle.deriveBits });
}

/** Opens the repository on this thread. Returns the derivations and the store's reads, in their order. */
async function stepsOfOpening(box, passphrase, { early = false } = {}) {
  const keyIsRead = Promise.withResolvers<void>();
  using steps = watchDerivations(keyIsRead.promise);
  const connection = new Connection({}, {
    env: { ...box.env, FIRN_PASSPHRASE: passphrase },
    async openStore(location, options) {
      steps.push("open");
      const store = await openStore(location, options);
      const read = store.read.bind(store);
      store.read = (name, ...rest) => {
        if (name.startsWith("keys/")) {
          steps.push("key");
          keyIsRead.resolve();
        }
        return read(name, ...rest);
      };
      return store;
    },
  });
  if (early) await connection.deriveEarly();
  await connection.withRepository(quietContext(), {}, () => {});
  return steps.filter((step, at) => step !== "key" || steps[at - 1] !== "key").join(" ");
}

Deno.test("the key that opened last is derived before the store gives it, and no other is tried", async () => {
  using box = await withTwoKeys();
  const second = "the second passphrase";
  // What is remembered is the first key's salt. No two derivations take their memory at once.
  assert.equal(await stepsOfOpening(box, second), "open derive key derived derive derived");
  assert.equal(await stepsOfOpening(box, second), "open derive key derived");
  assert.equal(await stepsOfOpening(box, second, { early: true }), "derive open key derived");
  await assert.rejects(stepsOfOpening(box, "a wrong passphrase", { early: true }), {
    code: "wrong-passphrase",
  });
});

Deno.test("the salt of a new repository is remembered at once", async () => {
  using box = new Sandbox();
  await box.firn(["init"], { env: { FIRN_PASSPHRASE: "the first passphrase" } });
  assert.equal(await stepsOfOpening(box, "the first passphrase"), "open derive key derived");
});

Deno.test("a salt that is stale or damaged only costs time", async () => {
  using box = await withTwoKeys();
  const sound = readFileSync(noteOf(box), "utf8");
  const otherSalt = JSON.stringify({ ...JSON.parse(sound), salt: "0".repeat(64) });
  writeFileSync(noteOf(box), otherSalt);
  assert.equal(await stepsOfOpening(box, box.env.FIRN_PASSPHRASE), "open derive key derived derive derived");
  for (const note of ["", sound.slice(0, 40), "\xff", '{"requires":["x"]}', sound.replace("65536", "1e12")]) {
    writeFileSync(noteOf(box), note, "latin1");
    await box.firn(["snapshots"]);
    assert.equal(readFileSync(noteOf(box), "utf8"), sound);
  }
});

Deno.test("a write-only key that opened last does not hide a full one of the same passphrase", async () => {
  using box = await withTwoKeys();
  const [other, env] = [box.path("other"), { FIRN_NEW_PASSPHRASE: "the shared passphrase" }];
  cpSync(box.repo, other, { recursive: true });
  await box.firn(["key", "add", "--repo", other], { env });
  await box.firn(["key", "add", "--write-only"], { env });
  box.env.FIRN_PASSPHRASE = env.FIRN_NEW_PASSPHRASE;
  await box.firn(["snapshots"]);
  cpSync(`${other}/keys`, `${box.repo}/keys`, { recursive: true, force: false });
  assert.equal((await box.firn(["cat", "file"])).stdout, "text");
});

Deno.test("a job that makes a key waits until the early derivation has given back its memory", async () => {
  using box = await withTwoKeys();
  Deno.removeSync(box.repo, { recursive: true });
  const create = (connection) => initRepository(quietContext(), connection, {});
  const look = (connection) => connection.withAccess(quietContext(), () => Promise.resolve());
  for (const [job, expected] of [[look, "derive derived"], [create, "derive derived derive derived"]]) {
    using steps = watchDerivations();
    const connection = new Connection({}, { env: box.env });
    await connection.deriveEarly();
    await job(connection);
    assert.equal(steps.join(" "), expected);
  }
});

Deno.test("a key that another machine has removed no longer opens", async () => {
  using box = await withTwoKeys();
  const env = { FIRN_STATE_DIR: box.path("other"), FIRN_NEW_PASSPHRASE: "the third passphrase" };
  await box.firn(["key", "passwd"], { env });
  const connection = new Connection({}, { env: box.env });
  await connection.deriveEarly();
  await assert.rejects(listKeys(quietContext(), connection), { code: "wrong-passphrase" });
});

Deno.test("a pipe and a command are asked for the passphrase once", UNIX, async () => {
  using box = await withTwoKeys();
  const [pipe, count, env] = [box.path("pipe"), box.path("count"), { FIRN_PASSPHRASE: undefined }];
  await box.firn(["snapshots", `--passphrase-command=echo >>${count}; echo the first passphrase`], { env });
  assert.equal(readFileSync(count, "utf8"), "\n");

  new Deno.Command("mkfifo", { args: [pipe] }).outputSync();
  const running = box.firn(["snapshots", `--passphrase-file=${pipe}`], { env, code: null });
  await Deno.writeTextFile(pipe, "the first passphrase");
  // This frees a firn that reads the pipe again.
  const timer = setInterval(() => Deno.openSync(pipe, { read: true, write: true }).close(), 5000);
  assert.equal((await running.finally(() => clearInterval(timer))).code, 0);
});

Deno.test("a passphrase file that is missing fails the run, which the history keeps", async () => {
  using box = await withTwoKeys();
  const { stderr } = await box.archive([`--passphrase-file=${box.path("missing")}`], { code: 2 });
  assert.match(stderr, /Cannot read the passphrase file/);
  assert.match((await box.firn(["history"])).stdout, /fail/);
});
