import assert from "node:assert/strict";
import { testWith } from "../support/needs.ts";
import { RADOSGW } from "../support/radosgw.ts";
import { startS3Proxy } from "../support/s3_proxy.ts";
import { Sandbox } from "../support/sandbox.ts";
import { assertSameTree, seededBytes } from "../support/trees.ts";

testWith(
  RADOSGW,
  "on S3, with one request in five failing, archive and restore finish and the trees are equal",
  async () => {
    await using proxy = await startS3Proxy({ faults: { rate: 0.2, seed: 1 } });
    using box = new Sandbox({ "a/one.txt": "one", large: seededBytes(14_000_000) });
    Object.assign(box.env, (await proxy.bucket()).env);
    const run = await box.archive(["--pack-size", "8MiB"]);
    assert.partialDeepStrictEqual(run, { status: "created", unreadable: 0 });
    assert.match(run.stderr, /Cannot .*\. Trying again in /);
    box.dropCache();
    assertSameTree(await box.restore(), box.source);
    assert.equal((await box.rows(["snapshots"])).length, 1);
    assert.ok(new Set(proxy.requests.map(({ fault }) => fault)).size > 4);
  },
);
