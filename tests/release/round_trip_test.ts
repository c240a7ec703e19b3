// The shipped program, away from the checkout: the binary that FIRN_TEST_BINARY names, or else the bundle.
// These tests run on every system.
import assert from "node:assert/strict";
import { chmodSync } from "node:fs";
import { join, resolve, toNamespacedPath } from "node:path";
import { RUN_FLAGS } from "../../scripts/build/toolchain.ts";
import { startAzurite } from "../support/azurite.ts";
import { testWith } from "../support/needs.ts";
import { Sandbox } from "../support/sandbox.ts";
import { assertSameTree, seededBytes } from "../support/trees.ts";
import { placeBundle, runIn } from "./programs.ts";

/** Longer than the 260 characters that some calls of Windows take. */
const LONG_PATH = `${"a long name for a folder/".repeat(12)}read-only.txt`;

const TREE = {
  "notes.txt": "first line\n",
  "empty": "",
  "empty folder": null,
  "naïve/数据.bin": seededBytes(9_000_000),
  "read-only.txt": "kept",
  [LONG_PATH]: "far down",
  "link to a file": { link: "notes.txt" },
  "link to a folder": { link: "empty folder" },
};

async function roundTrip(box, variables, ...archiveFlags) {
  for (const path of ["read-only.txt", LONG_PATH]) chmodSync(toNamespacedPath(join(box.source, path)), 0o444);
  const binary = Deno.env.get("FIRN_TEST_BINARY");
  const program = binary
    ? [resolve(binary)]
    : [Deno.execPath(), "run", ...RUN_FLAGS, "--cached-only", await placeBundle(box.path("bin/firn.js"))];
  // With an empty cache, Deno has no package to fall back on.
  const env = { FIRN_PASSPHRASE: "correct horse battery", DENO_DIR: box.path("deno"), ...variables };
  const firn = async (...args) =>
    JSON.parse((await runIn(box, [...program, ...args, "--json"], { env })).stdout);
  assert.equal((await firn("archive", "source", ...archiveFlags)).files, 7);
  box.dropCache();
  await firn("restore", "target");
  assertSameTree(box.path("target"), box.source);
  chmodSync(box.path("target/read-only.txt"), 0o644);
  box.write({ "read-only.txt": "changed" }, box.path("target"));
  chmodSync(box.path("target/read-only.txt"), 0o444);
  await firn("restore", "target", "--conflict=overwrite");
  assertSameTree(box.path("target"), box.source);
}

Deno.test("the shipped program archives to a directory and restores", async () => {
  using box = new Sandbox(TREE);
  await roundTrip(box, {});
});

Deno.test("the shipped program archives to Azure and restores", async () => {
  using box = new Sandbox(TREE);
  await using azurite = await startAzurite();
  await roundTrip(box, (await azurite.container()).env, "--tier=hot");
});

testWith(["Linux"], "the bundle's workers start after its file has been replaced", async () => {
  using box = new Sandbox(TREE);
  const bundle = await placeBundle(box.path("bin/firn.js"));
  const replace = `--passphrase-command=echo 'throw 1' >"${bundle}"; echo correct horse battery`;
  await runIn(box, [Deno.execPath(), "run", ...RUN_FLAGS, bundle, "archive", "source", replace]);
  assert.equal(Deno.readTextFileSync(bundle), "throw 1\n");
  box.env.FIRN_PASSPHRASE = "correct horse battery";
  assertSameTree(await box.restore(), box.source);
});
