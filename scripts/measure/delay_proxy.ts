// A TCP proxy on loopback that holds every byte back, as a long link does.
import { type AddressInfo, connect, createServer, type Socket } from "node:net";

export async function startDelayProxy(
  targetPort: number,
  roundTripMs: number,
): Promise<{ port: number } & Disposable> {
  const forward = (from: Socket, to: Socket): void => {
    from.on("data", (bytes) => setTimeout(() => to.write(bytes), roundTripMs / 2))
      .on("close", () => setTimeout(() => to.end(), roundTripMs / 2))
      .on("error", () => to.destroy());
  };
  const server = createServer({ noDelay: true }, (client) => {
    const target = connect({ host: "127.0.0.1", port: targetPort, noDelay: true });
    forward(client, target);
    forward(target, client);
  });
  await new Promise<void>((resolve) => server.listen(0, "127.0.0.1", resolve));
  return { port: (server.address() as AddressInfo).port, [Symbol.dispose]: () => void server.close() };
}
