// Runs in FiftyOne's page before the App does. It shows refusals and notices, and takes away what cannot be stored.
(() => {
  const POLL_MILLISECONDS = 1500;
  const ENDED = "The review has ended or cannot be reached, so no tag can be given. Those shown are stored.";
  const BEHIND = "Tags have changed outside this page. Reload it to see them.";
  const NOT_STORED = ["Annotate", "CreateNewField", "EditCustomColors", "EditLabels", "EditSavedViews",
    "EditWorkspaces", "ManageSchema", "ModifySidebarGroup"];
  // By sample: the x, y and breadth of the place of its worst suspect cable, and the shape of its picture.
  const CLOSE_UPS = window.closeUps ?? {};

  // The App puts `proxy` before the path of each of its requests.
  const base = `/${location.pathname.split("/")[1]}`;
  const address = new URL(location);
  if (!address.search && Object.keys(CLOSE_UPS).length) address.searchParams.set("view", "suspect-cables");
  address.searchParams.set("proxy", base);
  history.replaceState(null, "", address);

  addEventListener("DOMContentLoaded", () => {
    for (const name of NOT_STORED) {
      Object.assign(window.__fos__.SESSION_DEFAULT[`can${name}`], { enabled: false, message: "A review keeps only tags." });
    }
  });

  const press = (selector) => document.querySelector(selector)?.dispatchEvent(new MouseEvent("click", { bubbles: true }));

  // On a narrow screen the grid's sidebar leaves no room for the pictures, nor for the button that hides it.
  if (innerWidth < 700) localStorage.setItem("sidebarVisible-modal-false", "false");

  // The App can zoom only by hand, so this turns its wheel, once for each sample that is opened.
  const WHEEL_STEP = 1.09;
  let zoomed = null;
  const openOnCable = () => {
    const sample = new URL(location).searchParams.get("id");
    const canvas = document.querySelector("#modal [data-cy=looker] canvas[canvas-loaded=true]");
    if (!sample) zoomed = null;
    if (!CLOSE_UPS[sample] || !canvas || canvas === zoomed) return;
    zoomed = canvas;
    const [x, y, breadth, shape] = CLOSE_UPS[sample];
    const box = canvas.getBoundingClientRect();
    const width = Math.min(box.width, box.height * shape);
    const at = { clientX: box.x + box.width / 2 + (x - 0.5) * width, clientY: box.y + box.height / 2 + ((y - 0.5) * width) / shape };
    for (let shown = box.width / width; shown > breadth; shown /= WHEEL_STEP) {
      canvas.dispatchEvent(new WheelEvent("wheel", { ...at, deltaY: -1, bubbles: true, cancelable: true }));
    }
  };
  setInterval(openOnCable, 200);

  new MutationObserver(() => {
    // In an opened sample the tagger starts on its labels, and the verdict is folded up to a count.
    if (document.querySelector("[data-cy=label-tag-input]")) press("[data-cy=tagger-switch-sample]");
    press("#modal [data-cy=verdict-field] [data-testid=KeyboardArrowDownIcon]");
  }).observe(document.body, { childList: true, subtree: true });

  const box = document.body.appendChild(Object.assign(document.createElement("div"), { id: "review-notices" }));
  const [refusals, notices] = ["alert", "status"].map((role) =>
    box.appendChild(Object.assign(document.createElement("div"), { role })));

  function say(place, texts) {
    if (place.dataset.said === JSON.stringify(texts)) return;
    place.dataset.said = JSON.stringify(texts);
    place.replaceChildren(...texts.map((text) => {
      const line = Object.assign(document.createElement("p"), { textContent: text.replaceAll("`", "") });
      line.append(Object.assign(document.createElement("button"), { textContent: "Close", onclick: () => line.remove() }));
      return line;
    }));
  }

  // The App redraws only the tags that it gives itself. Refreshing it for others would drop its filters unasked,
  // and the next tag would go to every sample.
  let drawn, tagging;

  const send = window.fetch;
  window.fetch = async (target, options) => {
    if (target !== `${location.origin}${base}/tag`) return send(target, options);
    say(refusals, []);
    tagging = true;
    const body = JSON.stringify({ ...JSON.parse(options.body), opened: new URL(location).searchParams.get("id") });
    const answer = await send(target, { ...options, body }).catch(() => new Response(ENDED, { status: 503 }));
    const text = await answer.text();
    tagging = false;
    if (answer.ok) {
      if (JSON.parse(text).revision === drawn + 1) drawn += 1;
      return new Response(text, answer);
    }
    say(refusals, [text]);
    // An error would leave the tagger waiting for ever.
    return Response.json({ samples: [] });
  };

  async function poll() {
    try {
      const news = await (await send(`${base}/news`)).json();
      drawn ??= news.revision;
      if (!tagging) say(notices, news.revision > drawn ? [...news.notices, BEHIND] : news.notices);
    } catch {
      say(notices, [ENDED]);
    }
    setTimeout(poll, POLL_MILLISECONDS);
  }
  poll();
})();
