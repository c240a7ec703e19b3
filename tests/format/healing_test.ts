// What parity and the choice of compression come to, through whole commands.
import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { KiB, MiB } from "../../src/base/buffers.ts";
import { Sandbox } from "../support/sandbox.ts";
import { assertSameTree, flipBit, seededBytes } from "../support/trees.ts";

const smallFiles = (count, size) =>
  Object.fromEntries(Array.from({ length: count }, (_, at) => [`small/${at}`, seededBytes(size, at + 2)]));

function onlyPack(box) {
  const [name, ...others] = box.blobs("data");
  assert.deepEqual(others, []);
  const path = box.path("repo", name);
  return { name, path, size: Deno.statSync(path).size };
}

function zero(path, offset, length) {
  Deno.writeFileSync(path, Deno.readFileSync(path).fill(0, offset, offset + length));
}

Deno.test("two bad sectors or one stretch cost no file, and repair needs no source", async () => {
  const large = seededBytes(5 * MiB);
  using box = new Sandbox({ large, ...smallFiles(50, 2000) });
  await box.archive();
  const harms = [
    ({ path }) => [1001, 1001 + 32 * KiB].forEach((offset) => zero(path, offset, 4 * KiB)),
    ({ path, size }) => zero(path, MiB + 1, Math.ceil(size / 200)),
    // The second sector takes the table, and checksums with it.
    ({ path, size }) => [2 * MiB + 7, size - 4 * KiB].forEach((offset) => zero(path, offset, 4 * KiB)),
  ];
  for (const harm of harms) {
    const pack = onlyPack(box);
    harm(pack);
    box.dropCache();
    const { bytes, stderr } = await box.firn(["cat", "large"]);
    assert.equal(Buffer.compare(bytes, large), 0);
    assert.match(stderr, new RegExp(`${pack.name} is damaged, but its parity`));
    assertSameTree(await box.restore(), box.source);
    await box.firn(["check", "--read-data"], { code: 1 });
    await box.firn(["repair"]);
    await box.firn(["prune", "--grace", "0"]);
    assert.notEqual(onlyPack(box).name, pack.name);
  }
  await box.firn(["check", "--read-data"]);
});

Deno.test("parity costs under 2%, and the flag or the config file turns it off", async () => {
  const sizes = [];
  for (const args of [[], ["--parity", "none"], ["--name", "bare"]]) {
    using box = new Sandbox({ large: seededBytes(4_300_000) });
    const config = `[backup.bare]\npath = '${box.source}'\nrepo = '${box.repo}'\nparity = "none"\n`;
    box.write({ "firn/config.toml": config }, box.env.XDG_CONFIG_HOME);
    await box.archive(args);
    const { path, size } = onlyPack(box);
    sizes.push(size);
    flipBit(path, 1000);
    const { code } = await box.firn(["cat", "large"], { code: null });
    assert.equal(code === 0, sizes.length === 1, `${sizes}`);
  }
  assert.ok(sizes[0] > sizes[1] && sizes[0] < sizes[1] * 1.02 && sizes[1] === sizes[2], `${sizes}`);
});

Deno.test("small files that are not compressed take no tar padding", async () => {
  for (const args of [["--no-compress", "*"], ["--compression", "none"]]) {
    using box = new Sandbox(smallFiles(300, 200));
    await box.archive([...args, "--parity", "none"]);
    assert.ok(onlyPack(box).size < 300 * 200 * 1.8);
    assertSameTree(await box.restore(), box.source);
  }
});
