# Turns --help into a man page. The text is a usage, paragraphs, and headed lists whose items are
# a term, two or more spaces and a description.
function escaped(text) {
    gsub(/\\/, "\\e", text)
    gsub(/-/, "\\-", text)
    gsub(/'/, "\\(aq", text)
    return "\\&" text
}
function emit(text) { body = body text "\n" }
function section(title) {
    if (title != current)
        emit(".SH " toupper(title))
    current = title
}

sub(/^Usage: */, "") { section("Synopsis"); emit(escaped($0)); next }
/^$/ { gap = 1; next }
/^[A-Z][A-Za-z ]*:$/ { section(substr($0, 1, length($0) - 1)); gap = 0; next }
sub(/^Exit codes: /, "") { section("Exit status"); gap = 0 }
sub(/^          +/, "") { emit(escaped($0)); next }
sub(/^ +/, "") {
    term = $0
    description = ""
    if (match($0, /^.*[^ ]  +/)) {
        term = substr($0, 1, RLENGTH)
        description = substr($0, RLENGTH + 1)
    }
    gsub(/ +/, " ", term)
    sub(/ $/, "", term)
    emit(".TP\n\\fB" escaped(term) "\\fR" (description ? "\n" escaped(description) : ""))
    if (current == "Commands")
        related = related ".BR invctl\\-" term " (1),\n"
    next
}
{
    if (current == "Synopsis")
        section("Description")
    else if (gap)
        emit(".PP")
    else if (current == "Commands")
        emit(".br")
    if (current == "Description")
        summary = summary " " $0
    gap = 0
    emit(escaped($0))
}

END {
    sub(/[.:]( .*)?$/, "", summary)
    print ".TH " toupper(name) " 1 \"\" \"Invgrid " version "\" \"Invgrid Manual\""
    print ".SH NAME\n" name " \\- " tolower(substr(summary, 2, 1)) substr(summary, 3)
    printf "%s.SH SEE ALSO\n%s", body, related
    print ".BR invctl (1),\n.BR invgrid\\-coordinator (1),\n.BR invgrid\\-worker (1),"
    print ".BR invgrid\\-launch (1)"
}
