import assert from "node:assert/strict";
import { join } from "node:path";
import { configRows } from "../../src/settings/table.ts";
import { parseConfig } from "../../src/settings/config/config.ts";
import { FIELDS } from "../../src/settings/config/webhook.ts";
import { CHECKOUT } from "../support/sandbox.ts";

const [config, unattended] = ["config", "unattended"].map((page) =>
  Deno.readTextFileSync(join(CHECKOUT, "docs", `${page}.md`))
);

Deno.test("the manual's config examples are valid", () => {
  const examples = [...(config + unattended).matchAll(/```toml\r?\n([^]*?)```/g)];
  assert.ok(examples.length >= 4);
  const members = '[backup.shop]\npath = "a"\n[backup.wiki]\npath = "b"\n';
  for (const [, example] of examples) {
    assert.ok(parseConfig(example + members, join(CHECKOUT, "c.toml"), {}).backups.size >= 2);
  }
});

Deno.test("the manual names every key and every placeholder", () => {
  assert.deepEqual(Object.keys(configRows()).filter((key) => !config.includes(`\`${key}\``)), []);
  assert.deepEqual(FIELDS.filter((field) => !unattended.includes(`\`${field}\``)), []);
});
