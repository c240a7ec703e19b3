// Runs `firn ui` in a sandbox, and opens its page in Debian's Chromium.
import assert from "node:assert/strict";
import { shell } from "./sandbox.ts";

const CHROMIUM_FLAGS = [
  ...["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"],
  ...[
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
  ],
];

/** Starts the server on a free port. `get` and `post` call a route, and fail unless its status is `status`. */
export async function startUi(box, args = [], options = {}) {
  const child = box.spawn(
    ["ui", ...args.includes("--listen") ? [] : ["--listen", "127.0.0.1:0"], ...args],
    options,
  );
  const stderr = new Response(child.stderr).text();
  const stdout = child.stdout.pipeThrough(new TextDecoderStream()).getReader();
  const address = (await stdout.read()).value?.split("\n")[0] ?? assert.fail(await stderr);
  const { origin, searchParams } = new URL(address);
  const token = searchParams.get("token");
  const call = async (path, init, status) => {
    const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
    const response = await fetch(`${origin}/api/${path}`, { headers, ...init });
    const text = await response.text();
    assert.equal(response.status, status, `${path}: ${text}`);
    return JSON.parse(text);
  };
  let stopping;
  const stop = (signal = "SIGTERM") =>
    stopping ??= (async () => {
      child.kill(signal);
      while (!(await stdout.read()).done);
      return { ...await child.status, stderr: await stderr };
    })();
  const get = (name, query = {}, status = 200) => call(`${name}?${new URLSearchParams(query)}`, {}, status);
  return {
    ...{ address, origin, token, stop, get },
    post: (name, body = {}, status = 200) =>
      call(name, { method: "POST", body: JSON.stringify(body) }, status),
    /** Waits until the list of jobs passes `test`, by default until it is empty, and returns it. */
    async jobs(test = (jobs) => jobs.length === 0) {
      for (const deadline = Date.now() + 120_000;; await new Promise((resolve) => setTimeout(resolve, 50))) {
        const { jobs } = await get("jobs");
        if (test(jobs)) return jobs;
        assert.ok(Date.now() < deadline, JSON.stringify(jobs));
      }
    },
    async [Symbol.asyncDispose]() {
      assert.doesNotMatch((await stop()).stderr, /^\s+at .*:\d+|Something unexpected/m);
    },
  };
}

/**
 * Opens the address in a new browser, for a test `testWith(["chromium"], …)`. `options` are those of Playwright's
 * `newContext`. The test fails if the page throws, breaks its content policy, or asks another server for anything.
 */
export async function openPage(address, options = {}) {
  const { chromium } = await import("playwright-core");
  const browser = await chromium.launch({
    executablePath: shell("command -v chromium").trim(),
    args: CHROMIUM_FLAGS,
  });
  const page = await browser.newPage({
    viewport: { width: 1280, height: 800 },
    locale: "en-GB",
    timezoneId: "UTC",
    ...options,
  });
  const faults = [];
  page.setDefaultTimeout(60_000);
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on(
    "console",
    (line) => /Content Security Policy|Trusted/.test(line.text()) && faults.push(line.text()),
  );
  page.on(
    "request",
    (request) => new URL(request.url()).hostname === "127.0.0.1" || faults.push(request.url()),
  );
  await page.goto(address);
  return {
    page,
    async [Symbol.asyncDispose]() {
      await browser.close();
      assert.deepEqual(faults, []);
    },
  };
}
