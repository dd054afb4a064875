package files

import "strings"

// Agents see text with plain line ends and no BOM. A file keeps its own.

func plain(raw string) string { return strings.ReplaceAll(strings.TrimPrefix(raw, bom), "\r\n", "\n") }

// withEndsOf gives text the line ends that most of a file's lines have.
func withEndsOf(raw, text string) string {
	if crlf := strings.Count(raw, "\r\n"); crlf > strings.Count(raw, "\n")-crlf {
		return strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\n", "\r\n")
	}
	return text
}

// rewritten returns content as a new version of a file.
func rewritten(raw, content string) string {
	if strings.HasPrefix(raw, bom) {
		content = bom + strings.TrimPrefix(content, bom)
	}
	return withEndsOf(raw, content)
}

// replaced returns raw with each match of old in its plain form replaced. All
// else stays byte for byte, mixed line ends included.
func replaced(raw, old, replacement string) string {
	var out strings.Builder
	rest, hasBOM := strings.CutPrefix(raw, bom)
	if hasBOM {
		out.WriteString(bom)
	}
	// take moves past n bytes of the plain form, and returns them as they are in the file.
	take := func(n int) string {
		end := 0
		for ; n > 0; n-- {
			if strings.HasPrefix(rest[end:], "\r\n") {
				end++
			}
			end++
		}
		taken := rest[:end]
		rest = rest[end:]
		return taken
	}
	replacement = withEndsOf(raw, replacement)
	for between := range strings.SplitSeq(plain(raw), old) {
		if out.WriteString(take(len(between))); rest != "" {
			take(len(old))
			out.WriteString(replacement)
		}
	}
	return out.String()
}
