// Whatever a device sent reaches the page through textContent, never as markup.
"use strict";

const RULES = { no_helmet: "No helmet", no_safety_belt: "No safety belt at height", no_barrier: "No barrier" };
const STREAMS = { none: "Last picture", connecting: "Reconnecting", live: "Live", ended: "The file has ended" };
const REFRESH_MS = 400;
const ROWS = 25;

const $ = (id) => document.getElementById(id);
const cards = new Map();
let before = null; // Set while older records are shown.
let older = null;
let newest = null;
let shownRows = "";

function element(tag, text) {
  const node = document.createElement(tag);
  node.textContent = text;
  return node;
}

async function get(path) {
  const token = sessionStorage.getItem("token");
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const response = await fetch(path, { headers, signal: AbortSignal.timeout(10000) });
  $("login").hidden = response.status !== 401;
  if (!response.ok) throw new Error((await response.json()).error);
  return response;
}

const getJson = async (path) => (await get(path)).json();

// An <img> cannot send the token, so pictures are fetched.
async function load(image, path) {
  const picture = await (await get(path)).blob();
  URL.revokeObjectURL(image.src);
  image.src = URL.createObjectURL(picture);
  image.hidden = false;
}

// The id alone would not do: another folder of records starts again from 1.
function isNew(alarm) {
  const seen = JSON.parse(localStorage.getItem("acknowledged"));
  return !seen || alarm.id > seen.id || Date.parse(alarm.time) > Date.parse(seen.time) + 1000;
}

function indicate(state, text) {
  $("indicator").dataset.state = state;
  if ($("indicator").textContent !== text) $("indicator").textContent = text;
  $("acknowledge").hidden = state !== "alarm";
  document.title = state === "alarm" ? "ALARM - Safety monitor" : "Safety monitor";
}

async function showDevice(device) {
  if (!cards.has(device.device_id)) {
    cards.set(device.device_id, $("devices").appendChild($("device").content.firstElementChild.cloneNode(true)));
  }
  const card = cards.get(device.device_id);
  const state = device.seen ? `${STREAMS[device.stream]}, ${new Date(device.seen).toLocaleTimeString()}` : "No picture yet";
  card.querySelector("strong").textContent = device.device_id;
  card.querySelector(".state").textContent = device.error ?? state;
  card.querySelector(".rules").textContent = `Checks: ${device.rules.map((rule) => RULES[rule]).join(", ") || "nothing"}`;
  card.classList.toggle("violation", device.violations.length > 0);
  card.classList.toggle("down", isDown(device));
  if (device.seen && device.seen !== card.dataset.seen) {
    await load(card.querySelector("img"), `api/picture?device_id=${encodeURIComponent(device.device_id)}`);
    card.dataset.seen = device.seen;
  }
}

const isDown = (device) => device.stream === "connecting" || device.error !== null;

async function showDevices(status) {
  for (const [name, card] of cards) {
    if (status.devices.some((device) => device.device_id === name)) continue;
    URL.revokeObjectURL(card.querySelector("img").src);
    card.remove();
    cards.delete(name);
  }
  $("no-devices").hidden = status.devices.length > 0;
  $("legend").replaceChildren(...Object.entries(status.colours).map(([name, colour]) => {
    const entry = element("li", name);
    entry.style.borderColor = colour;
    return entry;
  }));
  await Promise.allSettled(status.devices.map(showDevice));
}

async function showScreenshot(alarm) {
  const image = $("screenshot").querySelector("img");
  const caption = $("screenshot").querySelector("span");
  caption.textContent = alarm.screenshot;
  image.hidden = true;
  $("screenshot").showModal();
  await load(image, `api/alarms/${alarm.id}/screenshot`).catch((error) => { caption.textContent = error.message; });
}

function rowOf(alarm) {
  const from = alarm.source === "video" ? `${alarm.video_name || "video"} at ${alarm.video_seconds} s` : alarm.source;
  const cells = [alarm.id, new Date(alarm.time).toLocaleString(), alarm.device_id, RULES[alarm.type], from, alarm.webhook];
  const row = element("tr", "");
  row.append(...[...cells, ""].map((text) => element("td", text)));
  row.cells[5].title = alarm.webhook_error ?? "";
  row.lastChild.appendChild(element("button", "View")).onclick = () => showScreenshot(alarm);
  row.classList.toggle("new", isNew(alarm));
  return row;
}

function showAlarms(page) {
  older = page.before;
  $("older").hidden = older === null;
  $("newest").hidden = before === null;
  $("no-alarms").hidden = page.alarms.length > 0;
  // Rows are replaced only when they change, or a click could land on one that has gone.
  const rows = JSON.stringify(page.alarms.map((alarm) => [alarm.id, alarm.time, alarm.webhook, isNew(alarm)]));
  if (rows !== shownRows) $("alarms").replaceChildren(...page.alarms.map(rowOf));
  shownRows = rows;
}

async function refresh() {
  try {
    const [status, latest] = await Promise.all([getJson("api/status"), getJson(`api/alarms?limit=${ROWS}`)]);
    newest = latest.alarms[0] ?? null;
    if (newest && isNew(newest)) indicate("alarm", `Alarm: ${RULES[newest.type]}`);
    else if (status.devices.some(isDown)) indicate("down", "A stream is down");
    else indicate("calm", "No new alarm");
    showAlarms(before === null ? latest : await getJson(`api/alarms?limit=${ROWS}&before=${before}`));
    await showDevices(status);
  } catch {
    indicate("offline", $("login").hidden ? "No connection to the monitor" : "The token is missing or wrong");
  }
  setTimeout(refresh, REFRESH_MS);
}

$("acknowledge").onclick = () => localStorage.setItem("acknowledged", JSON.stringify({ id: newest.id, time: newest.time }));
$("older").onclick = () => { before = older; };
$("newest").onclick = () => { before = null; };
$("login").onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", $("token").value);
};
refresh();
