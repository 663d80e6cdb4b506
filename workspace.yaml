load_from:
  - python_module:
      module_name: mindxtrain_assets.definitions
      location_name: mindxtrain
