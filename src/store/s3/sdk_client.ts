// What makes a client of AWS's SDK send its requests through firn, and read nothing from the process.
import { MiB, utf8 } from "../../base/buffers.ts";
import type { Send } from "../net/sign_in.ts";
import { Refusal } from "../net/refusal.ts";

/** A page of 1,000 long names is smaller. */
const MAX_REPLY_BYTES = 16 * MiB;

interface SdkRequest {
  protocol: string;
  hostname: string;
  port?: number;
  method: string;
  path: string;
  query?: Record<string, string | string[] | null>;
  headers: Record<string, string>;
  body?: string | Uint8Array;
}

/** Give it as the options of each `client.send`. */
export interface Sending {
  send: Send;
  requestTimeout?: never;
}

/** As the signature spells it. */
function escape(text: string): string {
  return encodeURIComponent(text).replace(
    /[!'()*]/g,
    (c) => `%${c.charCodeAt(0).toString(16).toUpperCase()}`,
  );
}

async function handle(request: SdkRequest, { send }: Sending): Promise<{ response: object }> {
  const { protocol, hostname, port, method, path, query = {}, headers, body } = request;
  const pairs = Object.entries(query).map(([name, value]) =>
    `${escape(name)}=${escape(String(value ?? ""))}`
  );
  const url = `${protocol}//${hostname}${port ? `:${port}` : ""}${path}${pairs.length ? "?" : ""}${
    pairs.join("&")
  }`;
  const reply = await send({ method, url, headers, body, maxBytes: MAX_REPLY_BYTES });
  // A long copy or commit is answered with 200 at once, and may then end in an error.
  const endsBadly = /^\s*(<\?xml[^>]*>\s*)?<Error>/.test(reply.text);
  if (reply.status >= 300 || endsBadly) {
    throw new Refusal(reply.status >= 300 ? reply.status : 500, reply.headers, reply.text);
  }
  return {
    response: {
      statusCode: reply.status,
      headers: reply.headers,
      body: new Blob([utf8(reply.text)]).stream(),
    },
  };
}

/** The SDK looks up in the process's variables and files each setting that it is not given. */
export const CLIENT_SETTINGS = {
  requestHandler: { handle } as never,
  maxAttempts: 1,
  retryMode: "standard",
  // With "auto" the SDK would ask the instance metadata address where it runs.
  defaultsMode: "legacy",
  ignoreConfiguredEndpointUrls: true,
  useFipsEndpoint: false,
  useDualstackEndpoint: false,
  authSchemePreference: [] as string[],
  sigv4aSigningRegionSet: [] as string[],
  userAgentAppId: "firn",
} as const;
