/**
 * A loopback proxy that adds to Azurite what Azure has and Azurite lacks.
 *
 *     await using proxy = await startAzureProxy(await sharedAzurite(), { latencyMs: 5 });
 *     const { location, env, name } = await proxy.container();   // as Azurite's, through the proxy
 *     proxy.settings.faults = { rate: 0.2, seed: 1 };            // settings may change at any time
 *     proxy.failNext("reset-after", (request) => request.name.startsWith("snapshots/"));
 *     await proxy.retier(name, "data/0f3a", "Archive");          // as a lifecycle rule would
 *     proxy.advance(15 * HOUR);                                  // copies arrive, and blobs grow older
 *     proxy.requests.filter((request) => request.operation === "copy");
 */
import type { Server } from "node:http";
import { AzureModel, type ModelSettings } from "./azure_proxy_model.ts";
import type { Azurite, TestContainer } from "./azurite.ts";
import { type FaultSettings, FaultyProxy, listen } from "./faulty_proxy.ts";
import type { Message, ProxiedRequest, Reply } from "./proxy_wire.ts";

export type { ProxiedRequest };
export type { Fault } from "./faulty_proxy.ts";
export { HOUR } from "../../src/base/time.ts";

export type ProxySettings = FaultSettings & ModelSettings;

export async function startAzureProxy(azurite: Azurite, settings: ProxySettings = {}): Promise<AzureProxy> {
  return new AzureProxy(azurite, settings, await listen(settings));
}

export class AzureProxy extends FaultyProxy<ProxySettings> {
  /** The account's URL through the proxy. */
  readonly endpoint: string;
  readonly #model: AzureModel;

  constructor(private readonly azurite: Azurite, settings: ProxySettings, server: Server) {
    super(settings, server);
    this.endpoint = `${this.origin}/${azurite.account}`;
    this.#model = new AzureModel(azurite, settings);
  }

  container(options: { create?: boolean } = {}): Promise<TestContainer> {
    return this.azurite.container({ ...options, endpoint: this.endpoint });
  }

  /** The next `times` copies are accepted, and leave an empty blob when they are due. */
  failNextCopies(times = 1): void {
    this.#model.copiesToFail += times;
  }

  /** Lets time pass for the store alone: copies that are due arrive, and all blobs are listed as that much older. */
  advance(ms: number): void {
    this.#model.clock += ms;
  }

  retier(container: string, name: string, tier: "Hot" | "Cool" | "Cold" | "Archive"): Promise<void> {
    return this.#model.retier(container, name, tier);
  }

  override async stop(): Promise<void> {
    const stopped = super.stop();
    this.#model.close();
    await stopped;
  }

  protected describe(message: Message) {
    return describeRequest(message);
  }

  protected answer(request: ProxiedRequest, message: Message): Promise<Reply> {
    // Azure has the account in its host's name, and Azurite in the path, as the proxy does.
    const url = new URL(this.azurite.endpoint + message.url.href.slice(this.endpoint.length));
    return this.#model.answer(request, { ...message, url, headers: { ...message.headers, host: url.host } });
  }
}

function describeRequest({ method, url, headers }: Message) {
  const { container, name } = splitPath(url);
  const comp = url.searchParams.get("comp") ?? "";
  const source = headers["x-ms-copy-source"];
  const byComp = { list: "list", block: "block", blocklist: "commit", tier: "tier" }[comp];
  const byMethod =
    { GET: "read", HEAD: "properties", DELETE: "delete", PUT: source ? "copy" : "put" }[method];
  return {
    operation: (byComp ?? (name ? byMethod : "container")) as ProxiedRequest["operation"],
    container,
    name: name || (url.searchParams.get("prefix") ?? ""),
    source: source && splitPath(new URL(source)).name,
  };
}

function splitPath(url: URL): { container: string; name: string } {
  const [, _account, container = "", ...name] = url.pathname.split("/").map(decodeURIComponent);
  return { container, name: name.join("/") };
}
