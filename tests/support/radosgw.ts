// Ceph's S3 gateway on loopback. It is slow to start, so all the files of a test run share one.
import { randomBytes } from "node:crypto";
import { existsSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { CreateBucketCommand, S3Client } from "@aws-sdk/client-s3";

export const RADOSGW = ["radosgw", "ceph-mon", "ceph-osd"];
export const KEY = { AWS_ACCESS_KEY_ID: "firntest", AWS_SECRET_ACCESS_KEY: "secret/of+the-test-gateway" };
/** Keeps a test from the machine's own AWS files and role. */
export const ISOLATED = {
  AWS_EC2_METADATA_DISABLED: "true",
  AWS_CONFIG_FILE: "/dev/null",
  AWS_SHARED_CREDENTIALS_FILE: "/dev/null",
};

/** The files of a run are threads of one process. The script stops the gateway when that has ended. */
const FOLDER = join(tmpdir(), `firn-radosgw-${Deno.pid}`);

function freePort() {
  using listener = Deno.listen({ hostname: "127.0.0.1", port: 0 });
  return String(listener.addr.port);
}

async function start() {
  try {
    Deno.mkdirSync(FOLDER);
    const script = fileURLToPath(new URL("radosgw.sh", import.meta.url));
    const args = ["--fork", "bash", script, FOLDER, String(Deno.pid), freePort(), freePort()];
    new Deno.Command("setsid", { args, env: KEY, stdout: "null", stderr: "null" }).outputSync();
  } catch (error) {
    if (!(error instanceof Deno.errors.AlreadyExists)) throw error;
  }
  const deadline = Date.now() + 300_000;
  while (!existsSync(join(FOLDER, "endpoint"))) {
    if (existsSync(join(FOLDER, "failed")) || Date.now() > deadline) {
      throw new Error(`radosgw did not start:\n${Deno.readTextFileSync(join(FOLDER, "output"))}`);
    }
    await delay(100);
  }
  return Deno.readTextFileSync(join(FOLDER, "endpoint")).trim();
}

let started: Promise<string> | undefined;

/** Gives the gateway's URL. */
export function sharedRadosgw() {
  return started ??= start();
}

/** Makes a new bucket. `via` routes firn through a proxy, which `client` goes round. */
export async function newBucket(via?: string) {
  const endpoint = await sharedRadosgw();
  const name = `firn-test-${randomBytes(6).toString("hex")}`;
  const client = new S3Client({
    endpoint,
    region: "us-east-1",
    forcePathStyle: true,
    defaultsMode: "legacy",
    requestChecksumCalculation: "WHEN_REQUIRED",
    requestHandler: { httpAgent: { keepAlive: false } },
    credentials: { accessKeyId: KEY.AWS_ACCESS_KEY_ID, secretAccessKey: KEY.AWS_SECRET_ACCESS_KEY },
  });
  await client.send(new CreateBucketCommand({ Bucket: name }));
  const location = `s3://${name}`;
  return {
    name,
    location,
    client,
    env: { FIRN_REPO: location, AWS_ENDPOINT_URL: via ?? endpoint, ...KEY, ...ISOLATED },
  };
}

/** Has the gateway itself refuse each object over `bytes` in this bucket. */
export async function setQuota(bucket: string, bytes: number) {
  for (const words of [["set", `--max-size=${bytes}`], ["enable"]]) {
    const args = [
      "-c",
      join(FOLDER, "ceph.conf"),
      "quota",
      ...words,
      "--quota-scope=bucket",
      `--bucket=${bucket}`,
    ];
    const { success, stderr } = await new Deno.Command("radosgw-admin", { args }).output();
    if (!success) throw new Error(new TextDecoder().decode(stderr));
  }
}
