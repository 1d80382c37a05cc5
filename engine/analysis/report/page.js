// Unpacks the page's data, and starts its parts.
function unpack(id) {
  const binary = atob(byId(id).textContent), bytes = new Uint8Array(binary.length);
  for (let at = 0; at < binary.length; at++) bytes[at] = binary.charCodeAt(at);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

let openedToPrint = [];
addEventListener("beforeprint", () => {
  openedToPrint = [...document.querySelectorAll("header details:not([open]), #details details:not([open])")];
  for (const details of openedToPrint) details.open = true;
});
addEventListener("afterprint", () => openedToPrint.forEach((details) => (details.open = false)));

Promise.all([unpack("records"), unpack("contexts")]).then(([data, contexts]) => {
  const marks = new Marks(data);
  for (const button of document.querySelectorAll("[data-file]")) {
    button.addEventListener("click", () => download(button.dataset.file, data.exports[button.dataset.file]));
  }
  if (byId("review")) review(data, contexts, marks);
  if (byId("precision")) lookUpThresholds(data.lookUps);
  browse(data, contexts, marks);
});
