// Stands between ssh and OpenSSH's sftp-server, sees each request, and breaks the connection or changes a reply.
import { Buffer } from "node:buffer";
import { spawn } from "node:child_process";
import { createServer } from "node:net";
import { PACKET, Packet, PacketSplitter } from "../../src/store/sftp/packets.ts";
import { SFTP_SERVER, type Sshd } from "./sshd.ts";

export interface SftpRequest {
  id: number;
  /** Such as `open`, `write` or `hardlink`. */
  operation: string;
  /** Also for a request that names a handle. For a link or a rename, the new name. */
  path: string;
  fault?: Fault;
}

/** A cut comes before the request reaches the server, or in place of its reply. Bytes are sent as the reply. */
type Fault = "cut-before" | "cut-after" | "stall" | Uint8Array;

const OPERATIONS = Object.fromEntries(Object.entries(PACKET).map(([name, type]) => [type, name]));

function framed(packet) {
  const length = Buffer.alloc(4);
  length.writeUInt32BE(packet.length);
  return Buffer.concat([length, packet]);
}

function describe(bytes, handles): SftpRequest {
  const packet = new Packet(bytes);
  const id = packet.uint32();
  const operation = packet.type === PACKET.extended ? packet.text().split("@")[0] : OPERATIONS[packet.type];
  if (/hardlink|rename/.test(operation)) packet.text();
  const path = packet.hasMore ? packet.text() : "";
  return { id, operation, path: handles.get(path) ?? path };
}

/** `serverFlags` are sftp-server's, such as `-R`. */
export async function startSftpRelay(sshd: Sshd, serverFlags: string[] = []) {
  const requests: SftpRequest[] = [];
  const cuts = new Set<() => void>();
  const listener = createServer({ noDelay: true }, (socket) => {
    relay.connections++;
    const server = spawn(SFTP_SERVER, serverFlags, { stdio: ["pipe", "pipe", "ignore"] });
    const [up, down] = [new PacketSplitter(), new PacketSplitter()];
    const handles = new Map<string, string>();
    const asked = new Map<number, SftpRequest>();
    let isDeaf = false;
    const cut = () => {
      isDeaf = true;
      cuts.delete(cut);
      socket.destroy();
      server.kill();
    };
    cuts.add(cut);
    for (const stream of [socket, server.stdin]) stream.on("error", cut).on("close", cut);
    socket.on("data", (bytes) => {
      for (const packet of up.add(bytes)) {
        if (isDeaf) return;
        const request = describe(packet, handles);
        const fault = request.fault = relay.faultFor(request);
        requests.push(request);
        asked.set(request.id, request);
        if (fault === "cut-before") return cut();
        isDeaf = typeof fault === "string";
        if (fault instanceof Uint8Array) socket.write(fault);
        else if (fault !== "stall") server.stdin.write(framed(packet));
      }
    });
    server.stdout.on("data", (bytes) => {
      for (const packet of down.add(bytes)) {
        const reply = new Packet(packet);
        const request = asked.get(reply.uint32());
        if (request?.fault === "cut-after") return cut();
        if (reply.type === PACKET.handle) handles.set(reply.text(), request.path);
        if (!socket.destroyed) socket.write(framed(packet));
      }
    });
  });
  await new Promise((resolve) => listener.listen(0, "127.0.0.1", resolve));
  const forward = `${sshd.command()} -p ${sshd.port} -W 127.0.0.1:${listener.address().port} 127.0.0.1`;
  const relay = {
    requests,
    connections: 0,
    faultFor: (_request: SftpRequest): Fault | undefined => undefined,
    /** Gives the next request that matches a fault, or what a function of the request returns. */
    failNext(matches, fault) {
      const earlier = relay.faultFor;
      relay.faultFor = (request) => {
        if (!matches(request)) return earlier(request);
        relay.faultFor = earlier;
        return typeof fault === "function" ? fault(request) : fault;
      };
    },
    /** The function drops the arguments that firn adds. */
    env: { ...sshd.env, FIRN_SSH_COMMAND: `relay() { ${forward}; }; relay` },
    async [Symbol.asyncDispose]() {
      for (const cut of cuts) cut();
      await new Promise((resolve) => listener.close(resolve));
    },
  };
  return relay;
}
