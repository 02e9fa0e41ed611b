// The keyboard, and saving. The server says what each button means, and names arrive as text only.
"use strict";

const $ = (selector, root = document) => root.querySelector(selector);
const $$ = (selector, root = document) => [...root.querySelectorAll(selector)];
const cards = $$(".card"), queue = $(".queue");
const UNDO = `undo ${location.pathname.replace(/[^/]*$/, "")}`;
const undoable = JSON.parse(sessionStorage[UNDO] || "[]");
let current = null, leaving = false;

// One thing at a time, so that quick keys land on the cards that they were meant for.
let turn = Promise.resolve();
function inTurn(work) {
  turn = turn.then(() => leaving || work()).catch(error => say(error.message, true));
}

async function post(path, form) {
  const request = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(form) };
  const answer = await fetch(path, request).then(response => response.json()).catch(() => {
    throw new Error("Not saved: the site does not answer. Is `curate review` still running?");
  });
  if (answer.id) showState(answer);
  if (answer.problem) throw new Error(answer.problem);
  return answer;
}

function say(text, bad = false) {
  const toast = $("#toast");
  toast.textContent = text;
  toast.className = bad ? "shown bad" : "shown";
  clearTimeout(say.timer);
  say.timer = setTimeout(() => toast.className = "", bad ? 9000 : 2500);
}

function showState(state) {
  for (const card of cards.filter(each => each.dataset.id === state.id)) {
    Object.assign(card.dataset, { seen: state.seen, decided: state.action });
    $(".decided", card).textContent = state.words;
  }
  $("#pending").textContent = state.pending || "";
  $("#apply").disabled = !state.pending;
  showStrip();
}

function showStrip() {
  $$("[data-show]").forEach((button, place) => {
    button.dataset.decided = cards[place].dataset.decided;
    button.classList.toggle("current", cards[place] === current);
  });
}

function choose(card) {
  if (!card) return;
  current?.classList.remove("current");
  (current = card).classList.add("current");
  card.focus({ preventScroll: true });
  if (queue) $("#place").textContent = Number($("#place").dataset.before) + cards.indexOf(card) + 1;
  else card.scrollIntoView({ block: "nearest" });
  showStrip();
}

function go(address) {
  leaving = true;
  location.href = address;
}

function step(by) {
  const card = cards[current ? cards.indexOf(current) + by : 0];
  const link = $(`.pager [rel=${by > 0 ? "next" : "prev"}]`);
  if (card) choose(card);
  else if (link) go(`${link.href}#${by > 0 ? "first" : "last"}`);
  return card || link;
}

function stepRow(by) {
  if (!current || queue) return step(by);
  const from = current.getBoundingClientRect();
  const distance = card => {
    const to = card.getBoundingClientRect(), down = (to.top - from.top) * by;
    return down > 1 ? down * 1e4 + Math.abs(to.left - from.left) : Infinity;
  };
  const nearest = cards.reduce((best, card) => distance(card) < distance(best) ? card : best);
  if (distance(nearest) < Infinity) choose(nearest);
}

function ask(question) {
  const dialog = $("#ask"), input = $("input", dialog);
  $("span", dialog).textContent = question;
  input.value = dialog.returnValue = "";
  dialog.showModal();
  return new Promise(resolve => dialog.onclose = () => resolve(dialog.returnValue && input.value));
}

async function decide(button) {
  const card = button.closest(".card"), { action, target } = button.dataset;
  const form = { id: card.dataset.id, seen: card.dataset.seen, action, target };
  choose(card);
  if (action === "keep" && "note" in card.dataset) {
    form.note = await ask("It is too like a real person. Keeping it waives that match, which every summary counts. Why keep it?");
    if (!form.note) return;
  } else if (!target && ["move", "merge"].includes(action)) {
    form.name = await ask(`The identity of the same source to ${action} it into:`);
    if (!form.name) return;
  }
  const answer = await post("decide", form);
  const here = new URL(location.href);
  if (queue) here.searchParams.set("page", queue.dataset.page);
  here.hash = answer.id;
  undoable.push({ undo: answer.undo, address: here.href });
  sessionStorage[UNDO] = JSON.stringify(undoable.slice(-200));
  say(`Saved: ${answer.words || "no decision"}. U undoes it.`);
  if (action !== "clear" && (queue || card !== cards.at(-1)) && !step(1)) say("Saved. That was the last call. A applies your decisions.");
}

async function undo() {
  const last = undoable.pop();
  if (!last) return say("Nothing to undo in this tab.");
  sessionStorage[UNDO] = JSON.stringify(undoable);
  const answer = await post("undo", last), card = cards.find(each => each.dataset.id === answer.id);
  say("Undone.");
  if (card) choose(card);
  else go(last.address);
}

async function apply(start) {
  const dialog = $("#applying"), bar = $("progress", dialog);
  dialog.showModal();
  let now = await post("apply", { start });
  while (!now.done) {
    $(".step", dialog).textContent = `Step: ${now.step}`;
    if (now.share === null) bar.removeAttribute("value");
    else bar.value = now.share;
    await new Promise(resolve => setTimeout(resolve, 300));
    now = await post("apply", {});
  }
  bar.hidden = Boolean(now.error);
  $(".step", dialog).classList.toggle("warning", Boolean(now.error));
  if (!now.error) return go("changes");
  $(".step", dialog).textContent = `Not applied. ${now.error}`;
  if (!dialog.open) dialog.showModal();
}

const follow = link => link && go(link.href);
const startApply = start => void apply(start).catch(error => say(error.message, true));
const KEYS = {
  ArrowLeft: () => step(-1),
  ArrowRight: () => step(1),
  ArrowUp: () => stepRow(-1),
  ArrowDown: () => stepRow(1),
  Enter: () => follow(current && $("a", current)),
  "[": () => follow($(".pager [rel=prev]")),
  "]": () => follow($(".pager [rel=next]")),
  "/": () => $("[type=search]")?.select(),
  "?": () => $("#keys").showModal(),
  u: undo,
  a: () => $("#apply").disabled ? say("The run has all your decisions.") : startApply(true),
};

function press(key) {
  if (KEYS[key]) return KEYS[key]();
  const button = current && $(`[data-key="${key}"]`, current);
  return button ? decide(button) : choose(current || cards[0]);
}

addEventListener("keydown", event => {
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  const typing = event.target.matches("input, select") || $("dialog[open]");
  if (key === "Escape" && event.target.matches(".filters *")) choose(cards[0]);
  if (typing || event.ctrlKey || event.metaKey || event.altKey) return;
  if (key === "Enter" && !event.target.matches(".card")) return;
  if (!KEYS[key] && !/^[kdsxmc]$/.test(key)) return;
  event.preventDefault();
  // A key that is held down moves on, but decides only once.
  if (!event.repeat || key.startsWith("Arrow")) inTurn(() => press(key));
});

addEventListener("click", event => {
  const button = event.target.closest("button"), data = button?.dataset ?? {};
  if (data.action) inTurn(() => decide(button));
  else if (data.press) inTurn(() => press(data.press));
  else if (data.show) choose(cards.find(card => card.dataset.id === data.show));
});
addEventListener("focusin", event => event.target !== current && event.target.matches(".card") && choose(event.target));
addEventListener("hashchange", () => location.reload());
addEventListener("pageshow", event => event.persisted && location.reload());
$(".filters")?.addEventListener("change", event => event.target.matches("select") && event.target.form.submit());

const wanted = location.hash.slice(1), named = { first: cards[0], last: cards.at(-1) };
choose(named[wanted] || cards.find(card => card.dataset.id === wanted)
  || (queue && (cards.find(card => !card.dataset.decided) || cards[0])));
$(".tabs [aria-current]")?.scrollIntoView({ block: "nearest", inline: "center" });
if ("busy" in $("#applying").dataset) startApply(false);
