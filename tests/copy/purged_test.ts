import assert from "node:assert/strict";
import { purge } from "../../src/api/purge.ts";
import { repair } from "../../src/api/repair.ts";
import { MiB } from "../../src/base/buffers.ts";
import { files } from "../prune/vault.ts";
import { seededBytes } from "../support/trees.ts";
import { Pair, SECRETS } from "./pair.ts";

for (const secrets of SECRETS) {
  Deno.test(`with ${secrets}, a copy that still has purged files says so, and does not bring them back`, async () => {
    using pair = await Pair.create(secrets);
    const { source, destination } = pair;
    await source.backUp({ ...files("a"), "d/b": "b", "d/large": seededBytes(2 * MiB) });
    await pair.copy();
    await source.call(purge, { patterns: ["large"], isConfirmed: true });
    await pair.copy();
    assert.match(source.warnings.at(-1), /still has purged files, in 1 snapshot/);

    for (const name of source.names("data/")) source.lose(name);
    const connection = source.connect({ cold: true });
    const [own, other] = [connection, destination.connect()].map(({ caller }) => caller.openStore);
    connection.caller.openStore = (location, options) =>
      location === "copy" ? Object.assign(other(location, options), { location }) : own(location, options);
    assert.equal((await source.call(repair, { fromRepo: "copy" }, { connection })).status, "repaired");
    assert.ok(source.bytesIn("data/") < MiB);
  });
}
