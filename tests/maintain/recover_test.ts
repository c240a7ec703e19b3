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
