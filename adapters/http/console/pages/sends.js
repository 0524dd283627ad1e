import { query } from "../api.js";
import { h } from "../dom.js";
import { heading } from "../parts/basics.js";
import { filtered, filters, listing, nothing, pager, statusTabs, TAG_FILTER } from "../parts/lists.js";
import { sendsTable, whatSendsAre } from "../parts/sends.js";

export async function sendsPage({ params, me }) {
  const page = await filtered(() => query("outbound.list", listing(params)));
  const toolbar = h("div.toolbar", statusTabs("All", ["pending", "sent", "failed"]), filters({ tag: TAG_FILTER }, page));
  const about = "What is sent at most once. A pending send may or may not have gone out, until someone settles it.";
  const sends = sendsTable(page.items, me, nothing(page, "sends", whatSendsAre()));
  return { title: "Sends", watch: {}, body: [heading({ title: "Sends", about }), h("div.card", toolbar, sends, pager(page))] };
}
