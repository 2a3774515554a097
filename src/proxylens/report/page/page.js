// The page is whole without this script. It copies commands, and opens folds for the printer.
for (const button of document.querySelectorAll(".code button")) {
  button.addEventListener("click", () => {
    // Unlike the clipboard's own interface, this also works in a notebook's frame.
    getSelection().selectAllChildren(button.previousElementSibling);
    button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
  });
}

addEventListener("beforeprint", () => {
  const closed = document.querySelectorAll("details:not([open])");
  const show = (open) => closed.forEach((fold) => (fold.open = open));
  show(true);
  addEventListener("afterprint", () => show(false), { once: true });
});

// In a notebook's frame, a link to "#..." would load the notebook's own address.
if (location.protocol === "about:") {
  for (const link of document.querySelectorAll("a")) {
    link.addEventListener("click", (event) => {
      event.preventDefault();
      document.getElementById(link.getAttribute("href").slice(1)).scrollIntoView();
    });
  }
}
