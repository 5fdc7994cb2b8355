package schema

import (
	"context"
	"encoding/binary"
	"errors"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

type protobufDecoder struct {
	file  protoreflect.FileDescriptor
	types protobufTypes
}

func newProtobufDecoder(ctx context.Context, sources []source) (decoder, error) {
	files, err := compileProtobuf(ctx, sources)
	if err != nil {
		return nil, err
	}
	root := files[len(files)-1]
	var all protoregistry.Files
	if err := register(&all, root); err != nil {
		return nil, err
	}
	return &protobufDecoder{file: root, types: protobufTypes{dynamicpb.NewTypes(&all)}}, nil
}

func register(all *protoregistry.Files, file protoreflect.FileDescriptor) error {
	if _, err := all.FindFileByPath(file.Path()); err == nil {
		return nil
	}
	for i := range file.Imports().Len() {
		if err := register(all, file.Imports().Get(i).FileDescriptor); err != nil {
			return err
		}
	}
	return all.RegisterFile(file)
}

// protobufTypes is the types of a schema and of all that it imports.
type protobufTypes struct{ *dynamicpb.Types }

// FindMessageByURL has an Any of a type from elsewhere shown as its bytes, which survey has wrapped to suit.
func (t protobufTypes) FindMessageByURL(url string) (protoreflect.MessageType, error) {
	if known, err := t.Types.FindMessageByURL(url); err == nil {
		return known, nil
	}
	return (*wrapperspb.BytesValue)(nil).ProtoReflect().Type(), nil
}

var errNoJSONForm = errors.New("a value has no form in Protobuf's JSON, such as a Timestamp past the year 9999")

func (d *protobufDecoder) decode(payload []byte, exact bool) ([]byte, error) {
	descriptor, payload := d.indexedMessage(payload)
	if descriptor == nil || descriptor.IsMapEntry() {
		return nil, errMismatch
	}
	s := survey{types: d.types}
	message, err := s.unmarshal(descriptor, payload, 0)
	if err != nil {
		return nil, err
	}
	if exact && len(s.unknown) > 0 {
		return nil, errMismatch
	}
	// A zero is shown, or no filter could find it.
	options := protojson.MarshalOptions{
		UseProtoNames: true, EmitDefaultValues: true, AllowPartial: true, Resolver: d.types,
	}
	text, err := options.Marshal(message)
	if err != nil {
		return nil, errNoJSONForm
	}
	return compact(withUnknownFields(text, s.unknown)) // the library's spacing varies on purpose
}

// indexedMessage follows the indexes before a payload to one of the file's messages, and gives nil if there is none.
func (d *protobufDecoder) indexedMessage(payload []byte) (found protoreflect.MessageDescriptor, rest []byte) {
	count, n := binary.Varint(payload)
	if n <= 0 {
		return nil, nil
	}
	rest = payload[n:]
	if count == 0 { // short for the one index 0
		return declaredMessage(d.file.Messages(), 0), rest
	}
	for messages := d.file.Messages(); count > 0; count-- {
		index, n := binary.Varint(rest)
		found = declaredMessage(messages, index)
		if n <= 0 || found == nil {
			return nil, nil
		}
		messages, rest = found.Messages(), rest[n:]
	}
	return found, rest
}

func declaredMessage(messages protoreflect.MessageDescriptors, index int64) protoreflect.MessageDescriptor {
	if index < 0 || index >= int64(messages.Len()) {
		return nil
	}
	return messages.Get(int(index))
}

// withUnknownFields names what the JSON leaves out.
func withUnknownFields(object []byte, unknown []string) []byte {
	if len(unknown) == 0 || object[0] != '{' {
		return object
	}
	object = object[:len(object)-1]
	if len(object) > 1 {
		object = append(object, ',')
	}
	return append(appendJSON(append(object, `"@unknown_fields":`...), unknown), '}')
}
