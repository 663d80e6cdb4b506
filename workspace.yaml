load_from:
  - python_module:
      module_name: mindxtrain_assets.graph.standalone
      location_name: mindxtrain
