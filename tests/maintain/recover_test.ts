import assert from "node:assert/strict";
import { join } from "node:path";
import { CHECKOUT, Sandbox } from "../support/sandbox.ts";

Deno.test("the recovery script reads past a damaged config, and stops at that of a later format", async () => {
  using box = new Sandbox({ note: "kept" });
  await box.archive();
  const path = box.path("repo/config");
  const config = Deno.readTextFileSync(path);
  const recoverWith = (text, target) => {
    Deno.removeSync(path);
    Deno.writeTextFileSync(path, text);
    const args = ["run", "-A", "--no-config", join(CHECKOUT, "scripts/recover.ts"), box.repo, target];
    return new Deno.Command(Deno.execPath(), { args, clearEnv: true, env: box.variables() }).outputSync();
  };
  const damaged = ["", config.slice(0, 30), config.replace(JSON.parse(config).id, "0".repeat(32))];
  for (const [at, text] of damaged.entries()) {
    assert.equal(recoverWith(text, box.path(`target-${at}`)).code, 0);
    assert.equal(Deno.readTextFileSync(box.path(`target-${at}/note`)), "kept");
  }
  const later = recoverWith(JSON.stringify({ ...JSON.parse(config), format: 2 }), box.path("later"));
  assert.equal(later.code, 1);
  assert.match(new TextDecoder().decode(later.stderr), /later format/);
});

Deno.test("the recovery script trims the passphrase, and reads past a damaged key or a flipped format", async () => {
  using box = new Sandbox({ note: "kept" });
  box.env.FIRN_PASSPHRASE = " secret\r\n";
  await box.archive();
  const [first, second] = box.blobs("keys");
  const damages = [
    [first, (text) => text.replace(/"secrets": "./, '"secrets": "z')],
    [second, (text) => text.slice(0, 40)],
    ["config", (text) => text.replace('"format": 1', '"format": 3')],
  ];
  for (const [at, [name, damage]] of damages.entries()) {
    const path = join(box.repo, name);
    const text = Deno.readTextFileSync(path);
    Deno.writeTextFileSync(path, damage(text));
    const args = [
      "run",
      "-A",
      "--no-config",
      join(CHECKOUT, "scripts/recover.ts"),
      box.repo,
      box.path(`${at}`),
    ];
    const run = new Deno.Command(Deno.execPath(), { args, clearEnv: true, env: box.variables() })
      .outputSync();
    assert.equal(run.code, 0, new TextDecoder().decode(run.stderr));
    assert.equal(Deno.readTextFileSync(box.path(`${at}/note`)), "kept");
    Deno.writeTextFileSync(path, text);
  }
});
