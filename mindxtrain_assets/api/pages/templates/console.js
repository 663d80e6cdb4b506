// The console. Whatever a model or a user wrote is set with textContent, and so stays text.
const form = document.querySelector("#ask");
const byId = (id) => document.getElementById(id);
const copyOf = (template) => byId(template).content.firstElementChild.cloneNode(true);
const turn = (role, content) => ({ role, content });
const conversations = new Map(); // Each model goes on from its own answers.
let asking = null;

async function post(action, body, signal) {
  const sent = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body), signal };
  const reply = await fetch(`${form.dataset.base}/console/${action}`, sent).catch((error) => {
    throw signal?.aborted ? error : new Error("The server does not answer. Run `mindxtrain ui` again.");
  });
  if (reply.ok) return reply;
  const said = await reply.json().catch(() => null);
  throw new Error(said?.error?.message ?? `HTTP ${reply.status}. See what \`mindxtrain ui\` has printed.`);
}

function settings() {
  const given = new FormData(form);
  const answers = given.getAll("example_answer");
  const messages = given.get("system").trim() ? [turn("system", given.get("system"))] : [];
  given.getAll("example_question").forEach((question, number) => {
    if (!question.trim() !== !answers[number].trim()) throw new Error("An example needs a question and an answer.");
    if (question.trim()) messages.push(turn("user", question), turn("assistant", answers[number]));
  });
  const numbers = ["temperature", "top_p", "max_tokens", "seed"].filter((name) => given.get(name) !== "");
  return { messages, ...Object.fromEntries(numbers.map((name) => [name, Number(given.get(name))])) };
}

async function* chunksOf(reply) {
  const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", read; !(read = await reader.read()).done; ) {
    const events = (rest + read.value).split("\n\n");
    rest = events.pop();
    for (const event of events.filter((each) => each.startsWith("data:"))) yield JSON.parse(event.slice(5));
  }
}

// Runs an action, and shows in `place` what went wrong.
const reporting = (place, action) => async (event) => {
  place.replaceChildren();
  place.classList.remove("failed");
  try {
    await action(event);
  } catch (error) {
    place.classList.add("failed");
    place.textContent = error.name === "AbortError" ? "Stopped." : error.message;
  }
};

function listsOf(found) {
  const element = (name, textContent) => Object.assign(document.createElement(name), { textContent });
  const lists = ["Claims", "Questions", "Contradictions"].flatMap((title) => {
    const [list, items] = [element("ul", ""), found[title.toLowerCase()]];
    list.append(...(items.length ? items : ["None listed."]).map((item) => element("li", item)));
    return [element("h3", title), list];
  });
  return [element("p", `In the opinion of ${found.model}:`), ...lists];
}

function offerActions(side, id, call) {
  const part = (selector) => side.querySelector(selector);
  const on = (selector, action) => part(selector).addEventListener("click", reporting(part(".outcome"), action));
  const judge = async (pressed, feedback) => {
    const { folder } = await (await post("feedback", { ...call, feedback: { id, ...feedback } })).json();
    for (const name of [".good", ".bad"]) part(name).setAttribute("aria-pressed", name === pressed);
    part(".outcome").textContent = `Kept. To learn from it, run: mindxtrain run --data ${folder}`;
  };
  const question = call.messages.at(-1).content;
  on(".good", () => judge(".good", { score: 1 }));
  on(".bad", () => judge(".bad", { score: 0 }));
  on(".correct", () => judge(null, { correction: part("textarea").value }));
  on(".examine", async () => {
    part(".outcome").textContent = "Asking the chat backend.";
    part(".outcome").replaceChildren(...listsOf(await (await post("reasoning", { question, answer: call.answer })).json()));
  });
  const why = part(".why");
  why.hidden = call.model.startsWith(":"); // The base model learned no row of ours.
  why.action = `${form.dataset.base}/generations/${encodeURIComponent(call.model)}/why`;
  why.elements.system.value = call.messages[0].role === "system" ? call.messages[0].content : "";
  why.elements.prompt.value = question;
  why.elements.answer.value = part("textarea").value = call.answer;
  part(".actions").hidden = false;
}

async function askOne(side, model, text, chosen) {
  const turns = [...(conversations.get(model) ?? []), turn("user", text)];
  const [shown, figures] = [side.querySelector(".answer"), side.querySelector(".figures")];
  const messages = [...chosen.messages, ...turns];
  figures.textContent = "Waiting for the model. It takes some seconds to start.";
  const reply = await post("answer", { ...chosen, model, messages }, asking.signal);
  const began = performance.now();
  let id, usage, finish_reason;
  figures.textContent = "Answering.";
  for await (const chunk of chunksOf(reply)) {
    if (chunk.error) throw new Error(chunk.error.message);
    shown.append(chunk.choices[0]?.delta.content ?? "");
    [id, usage, finish_reason] = [chunk.id, chunk.usage ?? usage, chunk.choices[0]?.finish_reason ?? finish_reason];
  }
  if (!usage) throw new Error("The answer broke off. Ask again.");
  const speed = ((1000 * usage.completion_tokens) / (performance.now() - began)).toFixed(1);
  const cut = finish_reason === "length" ? " Cut off at the token limit." : "";
  figures.textContent = `${usage.prompt_tokens} tokens in, ${usage.completion_tokens} out, ${speed} a second.${cut}`;
  conversations.set(model, [...turns, turn("assistant", shown.textContent)]);
  offerActions(side, id, { model, messages, answer: shown.textContent, finish_reason });
}

async function askAll() {
  const [boxes, chosen, text] = [[...form.querySelectorAll("[name=model]:checked")], settings(), form.message.value];
  if (!boxes.length || boxes.length > form.dataset.most) throw new Error(`Choose 1 to ${form.dataset.most} models.`);
  const round = byId("rounds").appendChild(copyOf("round"));
  round.querySelector(".asked").textContent = text;
  [form.message.value, asking, byId("stop").disabled] = ["", new AbortController(), false];
  const answers = boxes.map((box) => {
    const side = round.querySelector(".sides").appendChild(copyOf("side"));
    side.ariaLabel = side.querySelector("h2").textContent = box.parentElement.textContent.trim();
    return reporting(side.querySelector(".figures"), () => askOne(side, box.value, text, chosen))();
  });
  round.scrollIntoView({ block: "nearest" });
  await Promise.all(answers);
  [asking, byId("stop").disabled] = [null, true];
}

async function saveModelfile() {
  const reply = await post("modelfile", { ...settings(), model: form.source.value });
  const href = URL.createObjectURL(new Blob([await reply.blob()], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: "Modelfile" }).click();
}

if (form) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    if (!asking) reporting(byId("fault"), askAll)();
  });
  form.addEventListener("invalid", (event) => event.target.closest("details")?.setAttribute("open", ""), true);
  form.message.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    form.requestSubmit();
  });
  byId("stop").addEventListener("click", () => asking?.abort());
  byId("save").addEventListener("click", reporting(byId("fault"), saveModelfile));
  byId("clear").addEventListener("click", () => {
    asking?.abort();
    conversations.clear();
    byId("rounds").replaceChildren();
    form.message.focus();
  });
  byId("add").addEventListener("click", () => {
    const example = byId("examples").appendChild(copyOf("example"));
    example.querySelector("button").addEventListener("click", () => example.remove());
    example.querySelector("textarea").focus();
  });
}
