# Reads "name value" lines into v, for a script that prints them beside their peers and targets.
{ v[$1] = $2 }
function show(name) { return name in v ? sprintf("%.4g", v[name]) : "-" }
function row(what, ours, peer, ratio, target) {
    printf "%-46s %9s %9s %8s  %s\n", what, ours, peer, ratio, target
}
function ratio(a, b) { return a in v && b in v ? sprintf("%.4g x", v[a] / v[b]) : "-" }
function faster(what, ours, peer, target) { row(what, show(ours), show(peer), ratio(peer, ours), target) }
function slower(what, ours, peer, target) { row(what, show(ours), show(peer), ratio(ours, peer), target) }
