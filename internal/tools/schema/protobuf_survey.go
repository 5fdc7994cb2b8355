package schema

import (
	"fmt"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// maxUnknownFields is how many are named.
const maxUnknownFields = 20

// survey reads one payload within the limits, and notes the fields that its schema lacks.
type survey struct {
	types   protobufTypes
	spent   budget
	unknown []string
}

func (s *survey) unmarshal(descriptor protoreflect.MessageDescriptor, data []byte, depth int) (proto.Message, error) {
	if err := s.spent.spend(0, len(data)); err != nil {
		return nil, err
	}
	if err := s.measure(descriptor, data, depth); err != nil {
		return nil, err
	}
	message := dynamicpb.NewMessage(descriptor)
	if (proto.UnmarshalOptions{AllowPartial: true, Resolver: s.types}).Unmarshal(data, message) != nil {
		return nil, errMismatch
	}
	return message, s.visit(message, depth)
}

// measure charges for a message before anything is allocated for it.
func (s *survey) measure(descriptor protoreflect.MessageDescriptor, data []byte, depth int) error {
	if depth > maxDepth {
		return errTooDeep
	}
	err := s.spent.spend(1, namesBytes(descriptor))
	for err == nil && len(data) > 0 {
		number, kind, n := protowire.ConsumeField(data)
		if n < 0 {
			return errMismatch
		}
		_, _, tagBytes := protowire.ConsumeTag(data)
		err = s.measureField(s.field(descriptor, number), kind, data[tagBytes:n], depth)
		data = data[n:]
	}
	return err
}

// namesBytes is about what a message's JSON takes when it has no values.
func namesBytes(descriptor protoreflect.MessageDescriptor) (bytes int) {
	for i := range descriptor.Fields().Len() {
		field := descriptor.Fields().Get(i)
		bytes += len(field.Name()) + len(`"":"0",`)
		if enum := field.Enum(); enum != nil && enum.Values().Len() > 0 {
			bytes += len(enum.Values().Get(0).Name())
		}
	}
	return bytes
}

func (s *survey) field(in protoreflect.MessageDescriptor, number protowire.Number) protoreflect.FieldDescriptor {
	if field := in.Fields().ByNumber(number); field != nil {
		return field
	}
	if extension, err := s.types.FindExtensionByNumber(in.FullName(), number); err == nil {
		return extension.TypeDescriptor()
	}
	return nil
}

func (s *survey) measureField(field protoreflect.FieldDescriptor, kind protowire.Type, value []byte, depth int) error {
	switch {
	case field == nil:
		return s.spent.spend(1, 0)
	case field.Message() != nil && kind == protowire.BytesType:
		inner, _ := protowire.ConsumeBytes(value)
		return s.measure(field.Message(), inner, depth+1)
	case field.Message() != nil && kind == protowire.StartGroupType:
		inner, _ := protowire.ConsumeGroup(field.Number(), value)
		return s.measure(field.Message(), inner, depth+1)
	}
	values := 1
	isText := field.Kind() == protoreflect.StringKind || field.Kind() == protoreflect.BytesKind
	if field.IsList() && kind == protowire.BytesType && !isText {
		values = len(value) // packed, at a byte or more each
	}
	return s.spent.spend(values, 0)
}

// visit goes through a message and all inside it.
func (s *survey) visit(message protoreflect.Message, depth int) (err error) {
	s.noteUnknown(message)
	if message.Descriptor().FullName() == "google.protobuf.Any" {
		return s.visitAny(message, depth)
	}
	visitValue := func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		if err == nil {
			err = s.visitValue(field, value, depth)
		}
		return err == nil
	}
	message.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		if field.IsExtension() {
			err = s.spent.spend(0, len(field.FullName()))
		}
		switch {
		case field.Message() == nil && field.Enum() == nil:
		case field.IsMap():
			value.Map().Range(func(_ protoreflect.MapKey, value protoreflect.Value) bool {
				return visitValue(field.MapValue(), value)
			})
		case field.IsList():
			for i := range value.List().Len() {
				visitValue(field, value.List().Get(i))
			}
		default:
			visitValue(field, value)
		}
		return err == nil
	})
	return err
}

// visitValue charges for an enum's name, which takes one byte on the wire.
func (s *survey) visitValue(field protoreflect.FieldDescriptor, value protoreflect.Value, depth int) error {
	switch {
	case field.Message() != nil:
		return s.visit(value.Message(), depth+1)
	case field.Enum() != nil:
		if named := field.Enum().Values().ByNumber(value.Enum()); named != nil {
			return s.spent.spend(0, len(named.Name()))
		}
	}
	return nil
}

func (s *survey) visitAny(message protoreflect.Message, depth int) error {
	fields := message.Descriptor().Fields()
	urlField, valueField := fields.ByNumber(1), fields.ByNumber(2)
	url, data := message.Get(urlField).String(), message.Get(valueField).Bytes()
	var inner proto.Message = wrapperspb.Bytes(data)
	if known, err := s.types.Types.FindMessageByURL(url); err == nil {
		inner, err = s.unmarshal(known.Descriptor(), data, depth+1)
		if err != nil {
			return err
		}
	}
	data, err := proto.MarshalOptions{AllowPartial: true}.Marshal(inner)
	message.Set(valueField, protoreflect.ValueOfBytes(data))
	return err
}

func (s *survey) noteUnknown(message protoreflect.Message) {
	for data := message.GetUnknown(); len(data) > 0 && len(s.unknown) < maxUnknownFields; {
		number, _, n := protowire.ConsumeField(data) // Unmarshal has checked them
		name := fmt.Sprintf("%s.%d", message.Descriptor().FullName(), number)
		if at, found := slices.BinarySearch(s.unknown, name); !found {
			s.unknown = slices.Insert(s.unknown, at, name)
		}
		data = data[n:]
	}
}
