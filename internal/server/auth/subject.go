package auth

import (
	"crypto/x509"
	"encoding/asn1"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// SubjectRules turn a certificate's subject into a principal, as Kafka's ssl.principal.mapping.rules do.
type SubjectRules []subjectRule

type subjectRule struct {
	pattern  *regexp.Regexp // nil for DEFAULT, which keeps the subject
	template string
	toCase   string // L, U or nothing
}

var (
	ruleForm = regexp.MustCompile(`^(?:DEFAULT|RULE:((?:\\.|[^\\/])*)/((?:\\.|[^\\/])*)/([LU]?))\s*(?:,[\s,]*|$)`)
	// replacementPart finds what Java does not take literally in a replacement.
	replacementPart = regexp.MustCompile(`\\.|\$\d|\$\{\w+\}|\$`)
)

// ParseSubjectRules reads a list of DEFAULT and RULE:PATTERN/REPLACEMENT/[LU]. An empty list is DEFAULT.
func ParseSubjectRules(text string) (SubjectRules, error) {
	text = strings.TrimSpace(text)
	if text == "" {
		return SubjectRules{{}}, nil
	}
	var rules SubjectRules
	for text != "" {
		parts := ruleForm.FindStringSubmatch(text)
		if parts == nil {
			return nil, fmt.Errorf(
				"%.120q is neither DEFAULT nor RULE:PATTERN/REPLACEMENT/, with L or U after it to change the case",
				text)
		}
		var rule subjectRule
		if strings.HasPrefix(text, "RULE") {
			var err error
			rule, err = newSubjectRule(parts[1], parts[2], parts[3])
			if err != nil {
				return nil, fmt.Errorf("rule %d: %w", len(rules)+1, err)
			}
		}
		rules = append(rules, rule)
		text = text[len(parts[0]):]
	}
	return rules, nil
}

func newSubjectRule(pattern, replacement, toCase string) (rule subjectRule, err error) {
	_, err = regexp.Compile(pattern)
	if err == nil { // alone first, or a stray parenthesis could undo the anchors
		rule.pattern, err = regexp.Compile(`^(?:` + pattern + `)$`)
	}
	if err != nil {
		return rule, fmt.Errorf("%w; patterns have RE2's syntax, without look-around or back references", err)
	}
	rule.toCase = toCase
	rule.template = replacementPart.ReplaceAllStringFunc(replacement, func(part string) string {
		if part[0] == '\\' {
			return strings.ReplaceAll(part[1:], "$", "$$")
		}
		group := strings.Trim(part, "${}")
		if n, notNumber := strconv.Atoi(group); notNumber != nil && rule.pattern.SubexpIndex(group) < 0 ||
			n > rule.pattern.NumSubexp() {
			err = fmt.Errorf(`%s names no group of its pattern; write \$ for a dollar sign`, part)
		}
		return "${" + group + "}"
	})
	return rule, err
}

// Principal applies the first rule that matches the whole of a certificate's subject.
func (rules SubjectRules) Principal(certificate *x509.Certificate) (Principal, error) {
	subject, err := subjectOf(certificate)
	if err != nil {
		return "", err
	}
	if name := rules.apply(subject); name != "" {
		return User(name), nil
	}
	return "", fmt.Errorf(
		"ssl.principal.mapping.rules give no name to the certificate of %.256q; add a rule, or end them with DEFAULT",
		subject)
}

func (rules SubjectRules) apply(subject string) string {
	for _, rule := range rules {
		if rule.pattern == nil {
			return subject
		}
		if match := rule.pattern.FindStringSubmatchIndex(subject); match != nil {
			name := string(rule.pattern.ExpandString(nil, rule.template, subject, match))
			switch rule.toCase {
			case "L":
				return strings.ToLower(name)
			case "U":
				return strings.ToUpper(name)
			default:
				return name
			}
		}
	}
	return ""
}

// attributeSET is a part of a name. Package asn1 reads a type with that suffix as a set.
type attributeSET []struct {
	Type  asn1.ObjectIdentifier
	Value asn1.RawValue
}

// keywords are the attributes that RFC 2253 has names for.
var keywords = map[string]string{
	"2.5.4.3": "CN", "2.5.4.6": "C", "2.5.4.7": "L", "2.5.4.8": "ST", "2.5.4.9": "STREET", "2.5.4.10": "O",
	"2.5.4.11":                  "OU",
	"0.9.2342.19200300.100.1.1": "UID", "0.9.2342.19200300.100.1.25": "DC",
}

var special = regexp.MustCompile(`[,=+<>#;"\\]|^ | $`)

// subjectOf spells a subject as Java does, so that ACLs written for Kafka go on
// matching. Go's own spelling reorders the parts, and lacks DC and UID.
func subjectOf(certificate *x509.Certificate) (string, error) {
	var name []attributeSET
	if _, err := asn1.Unmarshal(certificate.RawSubject, &name); err != nil {
		return "", errors.New("the subject of a certificate is malformed")
	}
	var parts []string
	for _, set := range slices.Backward(name) {
		var attributes []string
		for _, a := range set {
			var text string
			_, notText := asn1.Unmarshal(a.Value.FullBytes, &text)
			if keyword := keywords[a.Type.String()]; keyword != "" && notText == nil {
				attributes = append(attributes, keyword+"="+special.ReplaceAllString(text, `\$0`))
			} else {
				attributes = append(attributes, fmt.Sprintf("%s=#%x", a.Type, a.Value.FullBytes))
			}
		}
		parts = append(parts, strings.Join(attributes, "+"))
	}
	return strings.Join(parts, ","), nil
}
