import { once } from "node:events";
import http from "node:http";
import https from "node:https";
import net from "node:net";

/** An HTTP proxy that wants a password, and tunnels to these ports on loopback. */
export async function startTunnel(ports: number[], tls?: { cert: string; key: string }) {
  const targets: string[] = [];
  const sockets: net.Socket[] = [];
  const server = (tls ? https.createServer(tls) : http.createServer()).on(
    "connect",
    (request, client: net.Socket) => {
      sockets.push(client.on("error", () => {}));
      if (request.headers["proxy-authorization"] !== `Basic ${btoa("me:pass word")}`) {
        return client.end("HTTP/1.1 407 Proxy Authentication Required\r\n\r\n");
      }
      targets.push(request.url!);
      const port = ports.find((port) => request.url === `127.0.0.1:${port}`);
      if (!port) return client.end("HTTP/1.1 403 Forbidden\r\n\r\n");
      const onward = net.connect(port, "127.0.0.1", () => {
        client.write("HTTP/1.1 200 OK\r\n\r\n");
        client.pipe(onward).pipe(client);
      });
      sockets.push(onward.on("error", () => {}));
    },
  );
  await once(server.listen(0, "127.0.0.1"), "listening");
  const stop = () => {
    sockets.forEach((socket) => socket.destroy());
    server.close();
  };
  return { host: `127.0.0.1:${(server.address() as net.AddressInfo).port}`, targets, [Symbol.dispose]: stop };
}
