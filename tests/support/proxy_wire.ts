import { Buffer } from "node:buffer";
import http from "node:http";
import https from "node:https";

export interface Message {
  method: string;
  url: URL;
  headers: Record<string, string>;
  body: Uint8Array[];
}

export interface Reply {
  status: number;
  headers: Record<string, string>;
  body: Buffer;
}

export interface ProxiedRequest {
  /** `put` writes a whole blob, `block` one block, and `commit` a list of blocks. `tier` is also a restore. */
  operation:
    | "list"
    | "read"
    | "properties"
    | "put"
    | "block"
    | "commit"
    | "copy"
    | "tier"
    | "delete"
    | "container"
    | "uploads";
  method: string;
  container: string;
  /** The blob (for a copy, the new one), or a listing's prefix. */
  name: string;
  /** The blob that a copy is made from. */
  source?: string;
  /** With lower-case names, such as `x-ms-range` and `x-ms-rehydrate-priority`. */
  headers: Record<string, string>;
  /** Absent if the request was not answered. */
  status?: number;
  fault?: string;
  /** By `performance.now()`. */
  arrivedAt: number;
  bytesIn: number;
  bytesOut: number;
}

export function errorReply(status: number, code: string, message: string): Reply {
  const xml =
    `<?xml version="1.0"?><Error><Code>${code}</Code><Message>${message}\nRequestId:0</Message></Error>`;
  return {
    status,
    headers: {
      "content-type": "application/xml",
      "x-ms-error-code": code,
      "x-ms-request-id": "0",
      "x-amz-request-id": "0",
    },
    body: Buffer.from(xml),
  };
}

export function forward({ method, url, headers, body }: Message, agent: http.Agent): Promise<Reply> {
  return new Promise((resolve, reject) => {
    const outgoing = (url.protocol === "https:" ? https : http).request(
      url,
      { method, headers, agent },
      (incoming) => {
        // Azurite may refuse without reading the body, and then never reads from that connection again.
        if (incoming.statusCode! >= 300 && body.length > 0) outgoing.shouldKeepAlive = false;
        const pieces: Buffer[] = [];
        const { "transfer-encoding": _, "keep-alive": __, ...headers } = incoming.headers as Reply["headers"];
        incoming.on("data", (bytes) => pieces.push(bytes)).on("error", reject);
        incoming.on(
          "end",
          () => resolve({ status: incoming.statusCode!, headers, body: Buffer.concat(pieces) }),
        );
      },
    );
    outgoing.on("error", reject).end(body.length > 0 ? Buffer.concat(body) : undefined);
  });
}
