// Loads exports the way TF Serving does, and answers one request with each.
// Arguments come in threes: the export, a request and the file for the response. A request or
// response is an Example whose values are serialized TensorProtos.
#include "tensorflow/cc/saved_model/loader.h"
#include "tensorflow/core/example/example.pb.h"

#include <fstream>
#include <iostream>

int main(int count, char** arguments) {
  for (int i = 1; i + 2 < count; i += 3) {
    tensorflow::SavedModelBundle bundle;
    absl::Status status = tensorflow::LoadSavedModel({}, {}, arguments[i], {"serve"}, &bundle);
    if (!status.ok()) return std::cerr << status.message(), 1;
    const auto& signature = bundle.GetSignatures().at("serving_default");

    tensorflow::Example request, response;
    std::ifstream in(arguments[i + 1], std::ios::binary);
    if (!request.ParseFromIstream(&in)) return 2;
    std::vector<std::pair<std::string, tensorflow::Tensor>> feeds;
    for (const auto& [key, feature] : request.features().feature()) {
      tensorflow::TensorProto proto;
      tensorflow::Tensor tensor;
      if (!proto.ParseFromString(feature.bytes_list().value(0)) || !tensor.FromProto(proto)) return 3;
      feeds.emplace_back(signature.inputs().at(key).name(), tensor);
    }

    std::vector<std::string> keys, fetches;
    for (const auto& [key, output] : signature.outputs()) {
      keys.push_back(key);
      fetches.push_back(output.name());
    }
    std::vector<tensorflow::Tensor> results;
    status = bundle.session->Run(feeds, fetches, {}, &results);
    if (!status.ok()) return std::cerr << status.message(), 4;
    for (size_t k = 0; k < keys.size(); ++k) {
      tensorflow::TensorProto proto;
      results[k].AsProtoField(&proto);
      (*response.mutable_features()->mutable_feature())[keys[k]].mutable_bytes_list()->add_value(
          proto.SerializeAsString());
    }
    std::ofstream out(arguments[i + 2], std::ios::binary);
    if (!response.SerializeToOstream(&out)) return 5;
  }
}
