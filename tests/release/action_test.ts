import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import manifest from "../../deno.json" with { type: "json" };
import { startAzurite } from "../support/azurite.ts";
import { testWith } from "../support/needs.ts";
import { CHECKOUT, Sandbox } from "../support/sandbox.ts";
import { assertSameTree, seededBytes } from "../support/trees.ts";
import { placeBundle, runIn } from "./programs.ts";
import { BINARY, startReleaseServer } from "./release_server.ts";

const ACTION = Deno.readTextFileSync(join(CHECKOUT, "action.yml"));

/** A fresh runner, with a workspace, a cache and a temporary folder of its own. It follows action.yml. */
function newRunner(box, releases, name, tree = {}) {
  const path = (...names) => box.path(name, ...names);
  box.write({ workspace: null, temp: null }, path());
  box.write(tree, path("workspace"));
  const step = async (inputs, { code = 0, env = {} } = {}) => {
    const variables = {
      FIRN_REPO: undefined,
      FIRN_CACHE_DIR: path("cache"),
      FIRN_STATE_DIR: path("state"),
      GITHUB_ACTIONS: "true",
      GITHUB_ACTION_PATH: CHECKOUT,
      GITHUB_OUTPUT: path("output"),
      GITHUB_PATH: path("path"),
      GITHUB_REPOSITORY: "acme/site",
      GITHUB_SERVER_URL: releases.origin,
      GITHUB_WORKSPACE: path("workspace"),
      RUNNER_TEMP: path("temp"),
      ACTION_REPOSITORY: "acme/firn",
      ...env,
    };
    for (const [, variable, input] of ACTION.matchAll(/(\w+): \$\{\{ inputs\.([\w-]+) \}\}/g)) {
      const declared = new RegExp(`^  ${input}:\n(?:    .*\n)+`, "m").exec(ACTION)[0];
      variables[variable] = inputs[input] ?? /default: (.*)/.exec(declared)?.[1] ?? "";
    }
    Deno.writeTextFileSync(path("output"), "");
    const command = ["bash", "-ec", /run: (.*)/.exec(ACTION)[1]];
    const run = await runIn(box, command, { env: variables, cwd: path("workspace"), code });
    const lines = Deno.readTextFileSync(path("output")).split("\n").filter(Boolean);
    return { ...run, outputs: Object.fromEntries(lines.map((line) => line.split("="))) };
  };
  return { path, step };
}

/** Stands in for a binary, and prints what it was given. */
const ECHO = `#!/bin/sh
[ "$1" = --version ] && exec echo ${manifest.version}
printf '%s\\n' "$@" >"$RUNNER_TEMP/args"
env >"$RUNNER_TEMP/env"
`;

testWith(
  ["curl"],
  "the action archives to the Hot tier, uploads no content from a fresh runner, restores and checks",
  async () => {
    using box = new Sandbox();
    await using releases = startReleaseServer(box);
    await using azurite = await startAzurite();
    const bundle = await placeBundle(box.path("firn.js"));
    releases.publish(manifest.version, {
      [BINARY]: `#!/bin/sh\nexec '${Deno.execPath()}' run -A --no-config '${bundle}' "$@"\n`,
    });
    const { location, env, client } = await azurite.container();
    const access = {
      "repo": location,
      "passphrase": "correct horse battery",
      "connection-string": env.AZURE_STORAGE_CONNECTION_STRING,
    };
    const dataPacks = async () =>
      (await Array.fromAsync(client.listBlobsFlat({ prefix: "data/" }))).map((blob) =>
        blob.properties.accessTier
      );
    const checkout = { "site/index.html": "<h1>Hello</h1>", "site/film.bin": seededBytes(2_000_000) };

    const first = newRunner(box, releases, "first", checkout);
    assert.match((await first.step({ ...access, path: "site" }, { code: 1 })).stderr, /no repository/);
    const { outputs } = await first.step({ ...access, path: "site", tag: "main", create: "true" });
    assert.equal(outputs.status, "created");
    assert.match(outputs.snapshot, /^[0-9a-f]{32}$/);
    assert.ok(Number(outputs["bytes-uploaded"]) > 2_000_000);
    assert.deepEqual(await dataPacks(), ["Hot"]);

    const second = newRunner(box, releases, "second", checkout);
    const again = await second.step({ ...access, path: "site", tag: "feature" });
    assert.ok(Number(again.outputs["bytes-uploaded"]) < 20_000);
    assert.deepEqual(await dataPacks(), ["Hot"]);

    const restore = { ...access, command: "restore", path: "back", name: "acme/site:site", tag: "main" };
    assert.equal((await second.step(restore)).outputs.snapshot, outputs.snapshot);
    assertSameTree(second.path("workspace/back"), first.path("workspace/site"));
    await second.step({ ...access, command: "check", args: "--read-data" });

    const failed = await second.step({ ...access, command: "check", passphrase: "wrong" }, { code: 1 });
    assert.equal(failed.outputs.status, "failed");
    assert.equal(releases.requests.filter((path) => path.endsWith(BINARY)).length, 2);
  },
);

testWith(
  ["curl"],
  "the action's inputs reach firn as they are, and its secrets only as variables",
  async () => {
    using box = new Sandbox();
    await using releases = startReleaseServer(box);
    releases.publish(manifest.version, { [BINARY]: ECHO });
    const runner = newRunner(box, releases, "runner");
    const odd = `a b'"; $(touch ran) \`touch ran\` *`;
    await runner.step({
      "command": "Archive",
      "path": "--force",
      "name": odd,
      "tag": "one\r\n \r\n--two\r\n",
      "exclude": "*.tmp\n/cache/",
      "args": `--sentinel\n${odd}`,
      "passphrase": odd,
      "client-id": "the-client",
      "tenant-id": "the-tenant",
    }, { env: { FIRN_REPO: "from-the-workflow" } });
    const lines = (name) => Deno.readTextFileSync(runner.path(name)).trimEnd().split("\n");
    assert.deepEqual(lines("temp/args"), [
      ...["archive", "./--force", "--tier=hot", "--exclude=*.tmp", "--exclude=/cache/", `--name=${odd}`],
      ...["--tag=one", "--tag=--two", "--auth=github-oidc", "--sentinel", odd],
    ]);
    const expected = [`FIRN_PASSPHRASE=${odd}`, "AZURE_CLIENT_ID=the-client", "AZURE_TENANT_ID=the-tenant"];
    for (const line of [...expected, "FIRN_REPO=from-the-workflow"]) {
      assert.ok(lines("temp/env").includes(line), line);
    }
    assert.ok(!existsSync(runner.path("workspace/ran")));
    assert.deepEqual(lines("path"), [runner.path("temp/firn-bin")]);
    assert.doesNotMatch(ACTION, /run: .*\$\{\{/);
  },
);

testWith(["curl"], "the action runs nothing after bad inputs or a wrong checksum", async () => {
  using box = new Sandbox();
  await using releases = startReleaseServer(box);
  Deno.writeTextFileSync(releases.publish(manifest.version, { [BINARY]: ECHO })(BINARY), `${ECHO}# altered`);
  const { step, path } = newRunner(box, releases, "runner");
  assert.match((await step({ command: "prune" }, { code: 2 })).stdout, /^::error.*archive, restore or check/);
  assert.match((await step({ command: "restore" }, { code: 2 })).stdout, /^::error.*"path"/);
  assert.match(
    (await step({ path: "." }, { code: 2, env: { ACTION_REPOSITORY: "" } })).stdout,
    /"release-url"/,
  );
  const altered = await step({ path: "." }, { code: 1 });
  assert.match(altered.stderr, /does not match its checksum/);
  assert.match(altered.stdout, /^::error/);
  assert.ok(!existsSync(path("temp/args")));
});
