// Not a module: it must run before the first paint, or a chosen theme would flash the other one.
document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";
