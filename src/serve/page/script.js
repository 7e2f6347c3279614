// Users' text enters the page only as text nodes and attribute values, never as markup.

const WORDS = {
  tagline: ["Chinese named-entity recognition", "中文命名实体识别"],
  language: ["中文", "English"],
  placeholder: ["Paste Chinese text, then press Ctrl+Enter", "粘贴中文文本，按 Ctrl+Enter 识别"],
  submit: ["Find entities", "识别"],
  example: ["Example", "示例"],
  key: ["API key", "API 密钥"],
  working: ["Working…", "识别中…"],
  found: ["Entities found: ", "实体数："],
  entities: ["Entities", "实体"],
  quantities: ["Quantities", "物理量"],
  role: ["Role", "角色"],
  type: ["Type", "类型"],
  text: ["In the text", "原文"],
  symbol: ["Symbol", "符号"],
  value: ["Value", "数值"],
  si: ["In SI units", "国际单位制"],
  given: ["Given", "已知"],
  asked: ["Asked", "待求"],
  option: ["Option", "选项"],
  unclaimed: ["Other numbers with units: ", "其他带单位的数值："],
  figure: ["The text refers to a figure or table, which may hold more conditions.", "题目提到了图或表，其中可能还有条件。"],
  unauthorized: ["Enter this server's API key.", "请输入此服务器的 API 密钥。"],
  too_large: ["The text is too long for this server.", "文本过长，超出了服务器的限制。"],
  overloaded: ["The server is busy. Try again shortly.", "服务器繁忙，请稍后重试。"],
  timed_out: ["That took too long. Try a shorter text.", "处理超时，请缩短文本。"],
  unreachable: ["The server can't be reached.", "无法连接服务器。"],
};
const MECHANICS = {
  OBJ: ["object", "物体"], POS: ["position", "位置"], STA: ["state", "状态"], ACT: ["action", "动作"],
  DIS: ["distance", "距离"], VEL: ["velocity", "速度"], ACC: ["acceleration", "加速度"], TIM: ["time", "时间"],
  MAS: ["mass", "质量"], FOR: ["force", "力"], ENE: ["energy", "能量"], POW: ["power", "功率"],
  ANG: ["angle", "角度"], FRC: ["friction coefficient", "摩擦因数"], MUL: ["multiple", "倍数"],
};
const PROBLEMS = [
  "一辆质量m=1.5t的汽车在平直公路上以v0=72km/h的速度匀速行驶，司机发现前方50m处有障碍物后紧急刹车，阻力为车重的0.6倍，g取10m/s²。求刹车时的加速度和汽车滑行的距离x。",
  "如图，倾角$\\theta=37^\\circ$的斜面上，质量为$2\\,\\mathrm{kg}$的物块由静止释放，下滑半米后压缩劲度系数为200N/m的轻弹簧，则物块接触弹簧前的加速度为（ ）A．$4\\,\\mathrm{m/s^2}$ B．$6\\,\\mathrm{m/s^2}$ C．$8\\,\\mathrm{m/s^2}$ D．$10\\,\\mathrm{m/s^2}$",
];
const SENTENCES = ["张三毕业于北京大学，现在上海的一家银行担任经理。"];

const byId = (id) => document.getElementById(id);
let chinese = navigator.language.startsWith("zh");
let info, result, failure, pending;

const say = (word) => WORDS[word][+chinese];
// The model's config says whether its labels are those of mechanics: DIS may be a disease.
const nameOf = (label) => (info?.quantities && Object.hasOwn(MECHANICS, label) ? MECHANICS[label][+chinese] : label);

function element(name, children, properties = {}) {
  const node = Object.assign(document.createElement(name), properties);
  for (const child of children) node.append(child);
  return node;
}

function fill(id, children) {
  byId(id).replaceChildren();
  for (const child of children) byId(id).append(child);
}

function mark(text, label) {
  const known = info?.labels.indexOf(label) ?? -1;
  const number = known >= 0 ? known : [...label].reduce((sum, char) => sum + char.codePointAt(0), 0);
  const node = element("mark", [text]);
  node.style.setProperty("--hue", (200 + number * 137) % 360);
  return node;
}

function amount(number, unit = "") {
  if (number === undefined) return [];
  const short = Number(number.toPrecision(6));
  const spaced = /^[°%]?$/.test(unit) ? unit : ` ${unit}`;
  if (short === 0 || (Math.abs(short) >= 1e-3 && Math.abs(short) < 1e6)) return [short + spaced];
  const [digits, exponent] = short.toExponential().split("e");
  return [`${digits}×10`, element("sup", [Number(exponent)]), spaced];
}

function showEntities({ text, entities }) {
  // Offsets count code points; a JavaScript string counts an emoji twice.
  const chars = [...text];
  const pieces = [];
  let at = 0;
  for (const entity of entities) {
    const node = mark(entity.text, entity.label);
    node.dataset.label = entity.label;
    node.title = `${nameOf(entity.label)} · ${(entity.score * 100).toFixed(1)}%`;
    pieces.push(chars.slice(at, entity.start).join(""), node);
    at = entity.end;
  }
  fill("marked", [...pieces, chars.slice(at).join("")]);
  const labels = [...new Set(entities.map((entity) => entity.label))];
  fill("legend", labels.map((label) => mark(nameOf(label) === label ? label : `${label} ${nameOf(label)}`, label)));
}

function showQuantities({ quantities, unclaimed, refers_to_figure }) {
  const row = (quantity) => {
    const cells = [
      quantity.role ? [`${say(quantity.role)} ${quantity.option ?? ""}`.trim()] : [],
      [mark(nameOf(quantity.label), quantity.label)],
      [quantity.text],
      [quantity.symbol ?? ""],
      amount(quantity.number, quantity.unit),
      amount(quantity.si_value, quantity.si_unit),
    ];
    return element("tr", cells.map((cell) => element("td", cell)), { className: quantity.role ?? "" });
  };
  fill("rows", quantities.map(row));
  const notes = [];
  if (unclaimed.length) notes.push(say("unclaimed") + unclaimed.map((item) => item.text).join(chinese ? "、" : ", "));
  if (refers_to_figure) notes.push(say("figure"));
  fill("notes", notes.map((note) => element("li", [note])));
  byId("table").hidden = !quantities.length;
  byId("quantities").hidden = !quantities.length && !notes.length;
}

function show() {
  document.documentElement.lang = chinese ? "zh" : "en";
  for (const node of document.querySelectorAll("[data-say]")) node.textContent = say(node.dataset.say);
  byId("language").textContent = say("language");
  byId("text").placeholder = byId("text").ariaLabel = say("placeholder");
  byId("key").placeholder = byId("key").ariaLabel = say("key");
  byId("model").textContent = info ? `${info.model_version} · ${info.device} · ${info.precision}` : "";
  const examples = !info ? [] : info.quantities ? PROBLEMS : SENTENCES;
  fill("examples", examples.map((text, index) => {
    const onclick = () => {
      byId("text").value = text;
      submit();
    };
    return element("button", [`${say("example")} ${index + 1}`], { type: "button", className: "quiet", onclick });
  }));

  byId("status").textContent = pending ? say("working") : result ? say("found") + result.entities.length : "";
  byId("error").hidden = !failure;
  if (failure) byId("error").textContent = Object.hasOwn(WORDS, failure.kind) ? say(failure.kind) : failure.error;
  if (failure?.kind === "unauthorized") byId("key").hidden = false;
  byId("entities").hidden = !result;
  byId("quantities").hidden = true;
  if (result) showEntities(result);
  if (result?.quantities) showQuantities(result);
}

async function call(path, body) {
  const key = byId("key").value.trim();
  if (/[^!-~]/.test(key)) throw { kind: "unauthorized" };
  const headers = { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) };
  let response, answer;
  try {
    response = await fetch(path, { method: body ? "POST" : "GET", headers, body: JSON.stringify(body) });
    answer = await response.json();
  } catch {
    throw { kind: "unreachable" };
  }
  if (!response.ok) throw answer;
  return answer;
}

async function submit() {
  const ticket = (pending = {});
  const inputs = byId("text").value;
  show();
  let outcome;
  try {
    info ??= await call("info");
    outcome = { result: inputs.trim() ? await call("analyse", { inputs }) : undefined };
  } catch (error) {
    outcome = { failure: error };
  }
  // A slow answer must not replace that of a later request.
  if (pending !== ticket) return;
  ({ result, failure } = outcome);
  pending = undefined;
  show();
}

byId("form").onsubmit = (event) => {
  event.preventDefault();
  submit();
};
byId("text").onkeydown = (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) submit();
};
byId("language").onclick = () => {
  chinese = !chinese;
  show();
};
submit();
